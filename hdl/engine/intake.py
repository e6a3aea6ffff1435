"""Puts an image's pixels into the lanes' scratch memories."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import register, successor, transfer
from .dimensions import Dimensions
from .stages import selected
from .store import write_layout


class Intake(wiring.Component):
    """Writes a channel a clock. After an image it is `full`, and takes no more until it is told to `release` it."""

    def __init__(self, engine: Dimensions) -> None:
        self._engine = engine
        super().__init__(
            {
                "pixels": In(stream.Signature(8 * engine.image_shape[2])),
                "open": In(1),
                "full": Out(1),
                "release": In(1),
                "write": Out(write_layout(engine)),
                "writing": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, program = Module(), self._engine.program
        channels = program.views.pixels
        columns, rows = program.views.columns(channels[0]), program.rows(channels[0])
        channel, x, y = Signal(range(len(channels))), Signal(range(columns)), Signal(range(rows))
        lane = Signal(program.lanes, init=1)

        m.d.comb += self.pixels.ready.eq(self.open & ~self.full & (channel == 0))
        step = transfer(m, "take", self.pixels) | (channel != 0)
        pixel = register(len(self.pixels.payload), "pixel")
        with m.If(channel == 0):
            m.d.sync += pixel.eq(self.pixels.payload)
        with m.Else():
            m.d.sync += pixel.eq(pixel >> 8)
        row = register(range(program.scratch_words), "row")
        selected(m, channel, [Cat(x, y) | program.bases[each] for each in channels], row)
        banks = register(program.lanes, "banks")
        m.d.sync += [self.writing.eq(step), banks.eq(lane)]
        m.d.comb += [self.write.banks.eq(banks), self.write.row.eq(row), self.write.word.eq(pixel[:8])]

        with m.If(self.release):
            m.d.sync += self.full.eq(0)
        with m.If(step):
            m.d.sync += channel.eq(successor(channel, len(channels)))
            with m.If(channel == len(channels) - 1):
                m.d.sync += x.eq(successor(x, columns))
                with m.If(x == columns - 1):
                    m.d.sync += y.eq(successor(y, rows))
                    with m.If(y == rows - 1):
                        m.d.sync += [lane.eq(lane.rotate_left(1)), self.full.eq(lane[-1])]
        return m
