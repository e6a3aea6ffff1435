"""Keeps the bytes that arrive while the core is busy, as neither link can make its host wait."""

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..pipeline import delayed, registered
from .protocol import IDLE


class Backlog(wiring.Component):
    """A ring of `size` bytes, a power of two, that leaves out IDLE.

    It gives a byte only every third clock, and so needs no level and no bypass. It holds `size` - 1;
    one more loses them all, which their frames' checksums then show.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__({"i": In(stream.Signature(8, always_ready=True)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ring = ring = Memory(shape=8, depth=self._size, init=[])
        write, read = ring.write_port(), ring.read_port()
        head, tail, taken = Signal(range(self._size)), Signal(range(self._size)), Signal()
        m.d.comb += [write.addr.eq(tail), write.data.eq(registered(m, self.i.payload))]
        m.d.comb += write.en.eq(delayed(m, self.i.valid & (self.i.payload != IDLE), 1))
        # Never reading during a write spares the logic that would put the two in order.
        m.d.comb += [read.addr.eq(head), read.en.eq(delayed(m, head != tail, 1) & ~taken & ~write.en)]
        m.d.comb += self.o.payload.eq(registered(m, read.data))  # an ECP5's block RAM is slow to answer
        gone = self.o.valid & self.o.ready
        m.d.sync += [taken.eq(read.en | taken & ~gone), self.o.valid.eq(taken & ~gone)]
        with m.If(write.en):
            m.d.sync += tail.eq(tail + 1)
        with m.If(read.en):
            m.d.sync += head.eq(head + 1)
        return m
