"""The values around each pixel along one axis, with the border repeated."""

import numpy as np
from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright.arrays import Integers

from .line_delay import line_delay
from .pipeline import successor, transfer, wire


class Neighbourhood(wiring.Component):
    """For each beat, the `before` values before it, itself and the `after` after it, the earliest in the lowest bits.

    The axis has `length` positions, `stride` beats apart. `before` and `after` are below `length`, and not both 0.
    The output lags by `after` positions, so the end of one line is given while the start of the next is
    taken. The two have separate stores and counters: the end needs no further input, and costs no clock.
    """

    def __init__(self, width: int, before: int, after: int, length: int, stride: int) -> None:
        self._before, self._after, self._stride, self._beats = before, after, stride, length * stride
        self._lag = after * stride
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature((before + 1 + after) * width))})

    def departures(self, arrivals: Integers) -> Integers:
        lines = arrivals.reshape(-1, self._beats)
        return np.hstack([lines[:, self._lag :], lines[:, -1:] + 1 + np.arange(self._lag)]).ravel()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, width = self.i, self.o, len(self.i.payload)
        taken, given = Signal(range(self._beats)), Signal(range(self._beats))
        filling = wire(m, "filling", taken < self._lag)
        draining = wire(m, "draining", given >= self._beats - self._lag)
        m.d.comb += i.ready.eq(filling | ~draining & o.ready)
        m.d.comb += o.valid.eq(draining | ~filling & i.valid)
        take, give = transfer(m, "take", i), transfer(m, "give", o)
        for counter, step in ((taken, take), (given, give)):
            with m.If(step):
                m.d.sync += counter.eq(successor(counter, self._beats))

        start, border = Cat(), i.payload
        if self._after:
            latest = Signal(self._after * width)
            start = line_delay(m, "start", latest, take, self._stride)
            m.d.comb += latest.eq(Cat(start[width:], i.payload))
            border = start[:width]
        kept = line_delay(m, "kept", o.payload[width:], give, self._stride)
        earlier = Mux(given < self._stride, Cat(border.replicate(self._before), start), kept)
        m.d.comb += o.payload.eq(Cat(earlier, Mux(draining, kept[-width:], i.payload)))
        return m
