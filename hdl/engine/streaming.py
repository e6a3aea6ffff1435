"""What a streaming engine's image loader and view unit do differently: they work on a band of rows at a time.

`BandProgram` says where each value lies. The planes go into the banks as the maps do, a chunk for a value.
"""

from functools import lru_cache
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.utils import ceil_log2, exact_log2

from clausewright.views.graph import Map

from ..pipeline import later, register, registered_mux, shift_register, successor, wire
from .compiler import CHUNK, BandProgram, Pass, PassKind, PassProgram, Read, band_program_for
from .config import EngineConfig
from .loader import ImageLoader
from .memory import Rom
from .view_unit import CLAMPED, SLOPE, Lane, Microcode, ViewSequencer, ViewUnit


class BandMicrocode(Microcode):
    """It also has `columns`, a table of where each region's columns start, which spares a multiplier."""

    _program: BandProgram

    def __init__(self, program: BandProgram) -> None:
        starts, self._first_columns = list[int](), dict[int, int]()
        for block, origin in sorted(program.origins.items()):  # the widest first, so that each is aligned
            self._first_columns[block], columns = len(starts), program.views.width // block
            starts += [origin + min(x, columns - 1) * program.pitches[block] for x in range(1 << ceil_log2(columns))]
        super().__init__(program, CHUNK)
        self.lane_bits = 2 * CHUNK
        self.columns = Rom([{"start": start} for start in starts])
        self.roms.append(self.columns)

    def _base_shift(self) -> int:
        return 0

    def _addressing(self, of: Pass) -> dict[str, int]:
        """A result's place starts at `first_place`, and moves on with each band, result and row."""
        program, source, result = self._program, of.taps[0].source, of.result
        rows, lag = program.rows(result), program.lags[result]
        if of.kind == PassKind.COMPARE:
            chunks = program.views.row_chunks(result)
            first, band, step, back = -lag * chunks, rows * chunks, 1, 1
        else:
            first, band, step = program.origins[result.block] - lag, rows, program.pitches[result.block]
            back = 1 - (program.views.columns(result) - 1) * step
        return {
            "rows": program.views.height // source.block,
            "band_rows": program.rows(source),
            "lag": lag * of.stride,
            "first_column": self._first_columns[source.block],
            "first_place": first,
            "band_step": band,
            "step": step,
            "row_step": back,
        }

    def _banks(self, of: Map) -> dict[str, int]:
        return {"bank": self._program.first_banks[of], "wide": self._program.is_wide(of)}

    def _pass(self, of: Pass, reads: list[Read]) -> dict[str, int]:
        return super()._pass(of, reads) | self._banks(of.result)

    def _read(self, read: Read) -> dict[str, int]:
        return super()._read(read) | self._banks(read.tap.source)


@lru_cache(maxsize=256)
def microcode_for(program: PassProgram, word_bits: int) -> Microcode:
    return BandMicrocode(program) if isinstance(program, BandProgram) else Microcode(program, word_bits)


def band_program(engine: EngineConfig) -> BandProgram:
    return band_program_for(engine.passes, engine.banks)


class BandLoader(ImageLoader):
    """It is `full` after each band."""

    def _locate(self, m: Module, channel: Value, x: Value, y: Value, row: Value, banks: Value) -> None:
        program = self._program = band_program(self._engine)
        pixels = program.views.pixels
        self._column = Signal(len(row), init=program.origins[1], name="column")
        self._band_row = Signal(range(program.rows(pixels[0])), init=program.lags[pixels[0]], name="band_row")
        base = Signal(range(max(program.bases[each] for each in pixels) + 1))
        with m.Switch(channel):
            for index, each in enumerate(pixels):
                with m.Case(index):
                    m.d.comb += base.eq(program.bases[each])
        m.d.sync += row.eq(self._column + (base + y))
        registered_mux(m, channel, [1 << program.first_banks[each] for each in pixels], banks)

    def _end_pixel(self, m: Module) -> None:
        m.d.sync += self._column.eq(self._column + self._program.pitches[1])

    def _end_row(self, m: Module, last: Value) -> None:
        band_row, rows = self._band_row, self._program.rows(self._program.views.pixels[0])
        m.d.sync += [self._column.eq(self._column.init), self.full.eq(last | (band_row == rows - 1))]
        m.d.sync += band_row.eq(Mux(last, band_row.init, successor(band_row, rows)))


class BandViewUnit(ViewUnit):
    """Between bands it gives the loader `release`, if rows remain, and waits until that is `full`."""

    addressed = CLAMPED + Rom.latency + 1
    _code: BandMicrocode

    def _y(self, m: Module, sequencer: ViewSequencer) -> Value:
        scan = sequencer.scan
        top = later(m, "top", later(m, "band_top", sequencer.band * scan.band_rows) - scan.lag)
        program, scans = band_program(self._engine), self._code.scans
        most = max(max(program.bands * each["band_rows"], each["lag"]) for each in scans)
        y = register(signed(most.bit_length() + 1), "y")
        m.d.sync += y.eq(later(m, "band_y", sequencer.y) + top)
        return y

    def _address(self, m: Module, scan: Any, base: Value, row: Value, column: Value) -> Value:
        start = self._code.columns.read(m, "columns", scan.first_column | column).start
        address = register(self.row.shape(), "source_row")
        m.d.sync += address.eq(start + later(m, "within", base + row, Rom.latency))
        return address

    def _lane_values(self, m: Module, control: Any) -> Value:
        banks = self.values.as_value()
        low = wire(m, "low", banks.word_select(control.bank, CHUNK))
        high = banks.word_select(Cat(Const(1, 1), control.bank[1:]), CHUNK)
        return Cat(low, Mux(control.wide, high, (low[-1] & control.extend).replicate(CHUNK)))

    def _store(self, m: Module, sequencer: ViewSequencer, lanes: list[Lane], reading: Value, source_row: Value) -> None:
        engine, (lane,), scan, record = self._engine, lanes, sequencer.scan, sequencer.record
        rows_remain = later(m, "rows_remain", sequencer.band < len(band_program(engine).last_pixel_rows) - 1)
        m.d.comb += [sequencer.full.eq(self.full), self.release.eq(sequencer.band_ends & rows_remain)]

        compares, control = later(m, "compares", lane.kind == PassKind.COMPARE), lane.controls[SLOPE]
        compared, taken = later(m, "compared", control.reading & compares, 2), register(range(CHUNK), "taken")
        chunk = shift_register(m, "chunk", later(m, "bit", lane.reaches), compared, CHUNK)
        with m.If(sequencer.begins):
            m.d.sync += taken.eq(0)
        with m.Elif(compared):
            m.d.sync += taken.eq(taken + 1)
        pixel_ends = later(m, "pixel_ends", sequencer.pixel_ends, self._folded - 1)
        made = later(m, "made", Mux(compares, compared & taken.all(), pixel_ends))

        # A result waits for the next clock on which the banks are not read. A chunk outside its plane is dropped.
        low, high = (register(CHUNK, name) for name in ("held_low", "held_high"))
        waiting, kept, row_ended = Signal(), register(1, "kept"), register(1, "row_ended")
        outside = later(m, "outside", control.above | control.below, 3)
        row_ends, value = later(m, "row_ends", sequencer.row_ends, self._folded), Signal(2 * CHUNK)
        m.d.comb += value.eq(lane.total)
        m.d.sync += waiting.eq(made | waiting & reading)
        with m.If(made):
            m.d.sync += [kept.eq(~(compares & outside)), row_ended.eq(row_ends)]
            m.d.sync += low.eq(Mux(compares, chunk, value[:CHUNK]))
            m.d.sync += high.eq(Mux(compares, chunk, Mux(record.wide, value[CHUNK:], value[:CHUNK])))
        m.d.comb += [self.results[bank].eq(high if bank % 2 else low) for bank in range(engine.banks)]

        places = range(max(engine.program.scratch_words, engine.plane_chunks))
        place, first = register(places, "place"), register(places, "first_place")
        m.d.sync += first.eq(later(m, "band_place", sequencer.band * scan.band_step) + scan.first_place)
        storing, bank_bits = wire(m, "storing", waiting & ~reading), exact_log2(engine.banks)
        with m.If(later(m, "placing", sequencer.begins, 2)):
            m.d.sync += place.eq(first + Mux(compares, sequencer.chunk, record.base))
        with m.Elif(storing):
            m.d.sync += place.eq(place + Mux(row_ended, scan.row_step, scan.step))
        banks = Mux(compares, 1 << place[:bank_bits], Cat(1, record.wide) << record.bank)
        m.d.comb += self.store_results.eq(Mux(storing & kept, banks, 0))
        m.d.comb += self.row.eq(Mux(reading, source_row, Mux(compares, place[bank_bits:], place)))
