"""The values around each pixel along one axis, with the border repeated."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .line_delay import line_delay
from .pipeline import successor, transfer, wire


class Neighbourhood(wiring.Component):
    """For each beat, the 2 · `radius` + 1 values centred on it, the earliest in the lowest bits.

    The axis has `length` positions, `stride` beats apart, and `radius` is from 1 to `length` − 1.
    The output lags by `radius` positions, so the end of one line is given while the start of the next is
    taken. The two have separate stores and counters: the end needs no further input, and costs no clock.
    """

    def __init__(self, width: int, radius: int, length: int, stride: int) -> None:
        self._radius, self._stride, self._beats = radius, stride, length * stride
        self.latency = radius * stride
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature((2 * radius + 1) * width))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, width = self.i, self.o, len(self.i.payload)
        taken, given = Signal(range(self._beats)), Signal(range(self._beats))
        filling = wire(m, "filling", taken < self.latency)
        draining = wire(m, "draining", given >= self._beats - self.latency)
        m.d.comb += i.ready.eq(filling | ~draining & o.ready)
        m.d.comb += o.valid.eq(draining | ~filling & i.valid)
        take, give = transfer(m, "take", i), transfer(m, "give", o)
        for counter, step in ((taken, take), (given, give)):
            with m.If(step):
                m.d.sync += counter.eq(successor(counter, self._beats))

        latest = Signal(self._radius * width)
        start = line_delay(m, "start", latest, take, self._stride)
        m.d.comb += latest.eq(Cat(start[width:], i.payload))
        kept = line_delay(m, "kept", o.payload[width:], give, self._stride)
        earlier = Mux(given < self._stride, Cat(start[:width].replicate(self._radius), start), kept)
        m.d.comb += o.payload.eq(Cat(earlier, Mux(draining, kept[-width:], i.payload)))
        return m
