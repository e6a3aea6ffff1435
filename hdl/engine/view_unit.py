"""Computes the planes of the image that lies in the scratch memories."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import register, wire
from .dimensions import Dimensions
from .lane import FOLD, Lane, control_layout
from .microcode import microcode_for
from .passes import Kind
from .plane_writer import PlaneWriter, chunk_layout
from .rom import Rom
from .stages import later, staged
from .store import BANK_LATENCY
from .view_sequencer import ViewSequencer

# Clocks from the sequencer: the read's record, its place, that place within the strip, the banks' row, their values.
_CLAMPED = Rom.latency + 2
_ADDRESSED = _CLAMPED + 1
_FOLDED = _ADDRESSED + BANK_LATENCY + FOLD


class ViewUnit(wiring.Component):
    def __init__(self, engine: Dimensions) -> None:
        self._engine, self._code = engine, microcode_for(engine.program, engine.word_bits)
        lane_words = data.ArrayLayout(engine.word_bits, engine.lanes)
        super().__init__(
            {
                "start": In(1),
                "done": Out(1),
                "fetching": Out(1),
                "pointer": Out(engine.pointer_bits),
                "word": In(engine.word_bits),
                "row": Out(range(engine.program.scratch_words)),
                "store_results": Out(1),
                "results": Out(lane_words),
                "values": In(lane_words),
                "chunks": Out(chunk_layout(engine)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        m.submodules.sequencer = sequencer = ViewSequencer(engine, self._code)
        m.d.comb += [sequencer.start.eq(self.start), self.done.eq(sequencer.done), sequencer.word.eq(self.word)]
        m.d.comb += [self.fetching.eq(sequencer.fetching), self.pointer.eq(sequencer.pointer)]
        reading = staged(m, "reading", sequencer.reading, _ADDRESSED)
        source_row, control = self._locate(m, sequencer, reading[_CLAMPED])
        controls = staged(m, "control", control, _FOLDED - 1 - _CLAMPED)[-FOLD:]

        kind, constant = later(m, "kind", sequencer.kind), later(m, "constant", sequencer.constant)
        lanes = [Lane(engine, self._code, index) for index in range(engine.lanes)]
        for index, lane in enumerate(lanes):
            m.submodules[f"lane{index}"] = lane
            m.d.comb += [port.eq(value) for port, value in zip(lane.controls, controls, strict=True)]
            m.d.comb += [lane.values.eq(self.values), lane.kind.eq(kind), lane.constant.eq(constant)]

        pixel_ends = later(m, "pixel_ends", sequencer.pixel_ends, _FOLDED - 1)
        compared = later(m, "compared", pixel_ends & (kind == Kind.COMPARE), 2)
        m.submodules.planes = planes = PlaneWriter(engine)
        m.d.comb += [planes.begins.eq(sequencer.begins), planes.chunk.eq(sequencer.chunk), self.chunks.eq(planes.o)]
        m.d.comb += [planes.strip_chunks.eq(sequencer.scan.strip_chunks), planes.valid.eq(compared)]
        m.d.comb += planes.bits.eq(later(m, "bits", Cat(lane.reaches for lane in lanes)))

        # A result waits for the next clock on which the banks are not read. There is one for each pixel.
        folded = later(m, "folded", pixel_ends & (kind != Kind.COMPARE))
        results, waiting = register(self.results.shape(), "held"), Signal()
        result_row, row_ended = register(self.row.shape(), "result_row"), register(1, "row_ended")
        m.d.comb += [self.results.eq(results), self.store_results.eq(waiting & ~reading[-1])]
        m.d.comb += self.row.eq(Mux(reading[-1], source_row, result_row))
        with m.If(sequencer.begins):
            m.d.sync += result_row.eq(sequencer.result_base)
        with m.Elif(self.store_results):
            m.d.sync += result_row.eq((result_row | Mux(row_ended, sequencer.scan.result_column_mask, 0)) + 1)
        row_ends = later(m, "row_ends", sequencer.row_ends, _FOLDED)
        m.d.sync += waiting.eq(folded | waiting & reading[-1])
        with m.If(folded):
            m.d.sync += [row_ended.eq(row_ends), *(results[index].eq(lane.total) for index, lane in enumerate(lanes))]
        return m

    def _locate(self, m: Module, sequencer: ViewSequencer, reading: Value) -> tuple[Value, Any]:
        """The row of the banks that a read wants, and what the lanes are to do with it."""
        code, scan = self._code, sequencer.scan
        reads = staged(m, "read", code.reads.read(m, "reads", sequencer.read), 2)
        x = later(m, "place_x", later(m, "x", sequencer.x, Rom.latency) + reads[0].right)
        y = later(m, "place_y", later(m, "y", sequencer.y, Rom.latency) + reads[0].down)

        above, below = wire(m, "above", _negative(y)), wire(m, "below", y >= scan.rows)
        column = register(scan.last_column.shape(), "column")
        row = register(range(max(each.rows for each in code.scans)), "strip_row")
        m.d.sync += column.eq(Mux(_negative(x), 0, Mux(x > scan.last_column, scan.last_column, x)))
        with m.If(reads[1].clamped):
            m.d.sync += row.eq(Mux(above, 0, Mux(below, scan.rows - 1, y)))
        with m.Else():
            m.d.sync += row.eq(Mux(above, y + scan.rows, Mux(below, y - scan.rows, y)))

        control = Signal(control_layout(code))
        own = {"reading": reading, "above": later(m, "above", above), "below": later(m, "below", below)}
        m.d.comb += [control[name].eq(own[name] if name in own else reads[2][name]) for name, _ in control.shape()]
        address = register(self.row.shape(), "source_row")
        with m.Switch(scan.column_bits):
            for bits in sorted({each.column_bits for each in code.scans}):
                with m.Case(bits):
                    m.d.sync += address.eq(reads[2].base << code.base_shift | row << bits | column)
        return address, control


def _negative(value: Value) -> Value:
    """As `value < 0`, without a constant comparison for lint to warn of."""
    return value[-1] if value.shape().signed else Value.cast(0)
