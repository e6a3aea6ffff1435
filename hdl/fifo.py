"""A queue that costs one clock, and no place more than the beats that wait in it."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from clausewright.arrays import Integers

from .pipeline import registered, successor, transfer


class Fifo(wiring.Component):
    """Unlike Amaranth's, it takes a beat when full if one leaves on the same clock, so a depth of 1 is a register."""

    def __init__(self, width: int, depth: int) -> None:
        self._depth = depth
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature(width))})

    def departures(self, arrivals: Integers) -> Integers:
        return arrivals + 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, level = self.i, self.o, Signal(range(self._depth + 1))
        take, give = transfer(m, "take", i), transfer(m, "give", o)
        m.d.comb += [i.ready.eq((level != self._depth) | o.ready), o.valid.eq(level != 0)]
        m.d.sync += level.eq(level + take - give)
        if self._depth == 1:
            with m.If(take):
                held = registered(m, i.payload)
            m.d.comb += o.payload.eq(held)
            return m
        m.submodules.beats = memory = Memory(shape=len(i.payload), depth=self._depth, init=[])
        write = memory.write_port()
        read = memory.read_port(transparent_for=[write])
        head, tail = Signal(range(self._depth)), Signal(range(self._depth))
        m.d.comb += [write.addr.eq(tail), write.data.eq(i.payload), write.en.eq(take)]
        # The memory is given the coming head, so its output is always that of the present one.
        m.d.comb += [read.addr.eq(Mux(give, successor(head, self._depth), head)), o.payload.eq(read.data)]
        m.d.sync += head.eq(read.addr)
        with m.If(take):
            m.d.sync += tail.eq(successor(tail, self._depth))
        return m
