"""Steps through the view program: pass after pass, level after level, pixel after pixel, read after read."""

from amaranth import Module, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import register
from .dimensions import Dimensions
from .microcode import Microcode, Scan
from .passes import Kind
from .program import bits_for
from .rom import Rom
from .stages import gathered, later, selected
from .store import WORD_LATENCY

DECODE_CLOCKS = Rom.latency + 2
DRAIN_CLOCKS = 12
"""After its last read, a pass's settings stay until its last result has left the lanes."""


def entry_clocks(engine: Dimensions) -> int:
    return engine.words_for(engine.level_entry.size) + WORD_LATENCY + 1


class ViewSequencer(wiring.Component):
    """For each pixel it is `reading` once for each read, and then, unless it compares, leaves a clock for a write."""

    def __init__(self, engine: Dimensions, code: Microcode) -> None:
        self._engine, self._code = engine, code
        scan = {name: bits_for([0, *(getattr(each, name) for each in code.scans)]) for name in Scan._fields}
        self._scan = data.StructLayout(scan)
        super().__init__(
            {
                "start": In(1),
                "done": Out(1),
                # The level entries, in the model's memory.
                "fetching": Out(1),
                "pointer": Out(engine.pointer_bits),
                "word": In(engine.word_bits),
                # The pass, from when it `begins` until it has drained.
                "begins": Out(1),
                "kind": Out(2),
                "scan": Out(self._scan),
                "constant": Out(signed(engine.passes.value_bits)),
                "result_base": Out(range(engine.program.scratch_words)),
                "chunk": Out(range(engine.plane_chunks)),
                # This clock.
                "reading": Out(1),
                "pixel_ends": Out(1),
                "row_ends": Out(1),
                "read": Out(range(code.reads.length)),
                "x": Out(scan["last_x"]),
                "y": Out(scan["last_y"]),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine, code = Module(), self._engine, self._code
        number, first_read = register(range(code.passes.length + 1), "number"), Signal.like(self.read)
        record = code.passes.read(m, "passes", number)
        entry_words = engine.words_for(engine.level_entry.size)
        arriving = later(m, "arriving", self.fetching, WORD_LATENCY)
        entry = engine.level_entry(gathered(m, "entry", self.word, arriving, entry_words)[: engine.level_entry.size])
        compares = later(m, "compares", record.kind == Kind.COMPARE)
        last_pass = later(m, "last_pass", number == code.passes.length - 1)
        selected(m, record.scan, [self._scan.const(each._asdict()) for each in code.scans], self.scan)
        with m.If(compares):
            m.d.sync += self.constant.eq(entry.level)
        with m.Else():
            selected(m, record.start, code.starts, self.constant)
        m.d.comb += [self.kind.eq(record.kind), self.chunk.eq(entry.chunk)]
        m.d.comb += [self.result_base.eq(record.base << code.base_shift), self.row_ends.eq(self.x == self.scan.last_x)]

        clock = register(range(max(DECODE_CLOCKS, DRAIN_CLOCKS, entry_clocks(engine))), "clock")
        reads_left = register(record.last_read.shape(), "reads_left")
        m.d.sync += [clock.eq(clock + 1), self.done.eq(0), self.begins.eq(0)]
        with m.If(self.fetching):
            m.d.sync += self.pointer.eq(self.pointer + 1)

        def enter(state: str) -> None:
            m.next = state
            m.d.sync += [clock.eq(0), self.fetching.eq(state == "entry"), self.begins.eq(state == "read")]

        def begin_pixel() -> None:
            m.d.sync += [self.read.eq(first_read), reads_left.eq(record.last_read)]

        def end_pixel() -> None:
            m.next = "read"
            m.d.comb += self.pixel_ends.eq(1)
            begin_pixel()
            m.d.sync += [self.x.eq(self.x + self.scan.stride), clock.eq(0)]
            with m.If(self.row_ends):
                m.d.sync += [self.x.eq(0), self.y.eq(self.y + self.scan.stride)]
                with m.If(self.y == self.scan.last_y):
                    m.next = "drain"
                    m.d.sync += self.y.eq(0)

        def end_pass() -> None:
            m.d.sync += [number.eq(number + 1), first_read.eq(first_read + record.last_read + 1)]
            enter("decode")

        with m.FSM():
            with m.State("idle"):
                m.d.sync += [number.eq(0), first_read.eq(0), clock.eq(0)]
                with m.If(self.start):
                    m.next = "decode"
                    m.d.sync += self.pointer.eq(engine.program.scratch_words * engine.unit_banks)
            with m.State("decode"):
                begin_pixel()
                with m.If(clock == DECODE_CLOCKS - 1), m.If(compares):
                    enter("entry")
                with m.If(clock == DECODE_CLOCKS - 1), m.If(~compares):
                    enter("read")
            with m.State("entry"):
                with m.If(clock == entry_words - 1):
                    m.d.sync += self.fetching.eq(0)
                with m.If(clock == entry_clocks(engine) - 1):
                    with m.If(entry.valid):
                        enter("read")
                    with m.Elif(last_pass):  # the last pass is always a comparison
                        m.next = "idle"
                        m.d.sync += self.done.eq(1)
                    with m.Else():
                        end_pass()
            with m.State("read"):
                m.d.comb += self.reading.eq(1)
                m.d.sync += [self.read.eq(self.read + 1), reads_left.eq(reads_left - 1)]
                with m.If(compares):
                    end_pixel()
                with m.Elif(reads_left == 0):
                    m.next = "write"
            with m.State("write"):
                end_pixel()
            with m.State("drain"), m.If(clock == DRAIN_CLOCKS - 1):
                with m.If(compares):
                    enter("entry")
                with m.Else():
                    end_pass()
        return m
