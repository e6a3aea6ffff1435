"""Sums of runs along one axis. One along the rows and one down the columns make a `BlockSum`."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright.arrays import Integers
from clausewright.views.graph import Bounds

from .fields import holding, packed, side_by_side, total_width
from .line_delay import line_delay
from .pipeline import advance, successor, transfer, wire


class RunSum(wiring.Component):
    """Adds up each `size` positions of an axis that has `length` of them, `stride` beats apart.

    The channels, within `bounds`, lie side by side. Positions that do not fill a run give nothing.
    """

    def __init__(self, bounds: Sequence[Bounds], size: int, length: int, stride: int) -> None:
        self._size, self._length, self._stride = size, length, stride
        self.bounds = [(size * low, size * high) for low, high in bounds]
        self._inputs, self._outputs = list(map(holding, bounds)), list(map(holding, self.bounds))
        self._partials = [holding((min(low, (size - 1) * low), max(high, (size - 1) * high))) for low, high in bounds]
        widths = total_width(self._inputs), total_width(self._outputs)
        super().__init__({"i": In(stream.Signature(widths[0])), "o": Out(stream.Signature(widths[1]))})

    def departures(self, arrivals: Integers) -> Integers:
        return arrivals.reshape(-1, self._length, self._stride)[:, self._size - 1 :: self._size].ravel() + 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        m.d.comb += i.ready.eq(advance(m, o))
        take = transfer(m, "take", i)

        beat, phase = Signal(range(self._stride)), Signal(range(self._size))
        with m.If(take):
            m.d.sync += beat.eq(successor(beat, self._stride))
        with m.If(take & (beat == self._stride - 1)):
            m.d.sync += phase.eq(successor(phase, self._size))
            if self._length % self._size:
                position = Signal(range(self._length))
                m.d.sync += position.eq(successor(position, self._length))
                with m.If(position == self._length - 1):
                    m.d.sync += phase.eq(0)

        partials = Signal(total_width(self._partials))
        earlier = wire(m, "earlier", Mux(phase == 0, 0, line_delay(m, "partial", partials, take, self._stride)))
        totals = [
            wire(m, "", value.of(i.payload) + partial.of(earlier))
            for value, partial in zip(side_by_side(self._inputs), side_by_side(self._partials), strict=True)
        ]
        m.d.comb += partials.eq(packed(m, totals, self._partials))
        sums, held = packed(m, totals, self._outputs), Signal(len(o.payload), reset_less=True)
        m.d.comb += o.payload.eq(held)
        with m.If(i.ready):
            m.d.sync += [o.valid.eq(i.valid & (phase == self._size - 1)), held.eq(sums)]
        return m
