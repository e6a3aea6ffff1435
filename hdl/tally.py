"""The composite's vote."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from clausewright.export.words import signed_width

from .pipeline import advance, delayed, pipelined_sum, registered, scaled, successor, sum_stages, wire

_QUEUE_LATENCY = 2


class Share(NamedTuple):
    """A specialist's part in the vote."""

    sum_bits: int
    multiplier: int
    backlog: int
    """How many of its sums can be waiting for a slower specialist's."""


class Tally(wiring.Component):
    """Takes each specialist's sums on one of `inputs`, and gives Σ multiplier · sum + bias for each class."""

    def __init__(self, shares: Sequence[Share], bias: Sequence[int], sum_bits: int) -> None:
        self._shares, self._bias = shares, [int(value) for value in bias]
        self._stages = 1 + sum_stages(len(shares) + any(bias))
        self.latency = _QUEUE_LATENCY + self._stages
        members = {f"i{k}": In(stream.Signature(signed(share.sum_bits))) for k, share in enumerate(shares)}
        super().__init__({**members, "o": Out(stream.Signature(signed(sum_bits)))})
        self.inputs = [getattr(self, name) for name in members]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        moving, all_here, addends = advance(m, self.o), Signal(), []
        take = wire(m, "take", moving & all_here)
        queues = []
        for index, (i, share) in enumerate(zip(self.inputs, self._shares, strict=True)):
            queue = SyncFIFOBuffered(width=share.sum_bits, depth=share.backlog + _QUEUE_LATENCY + 1)
            m.submodules[f"queue{index}"] = queue
            m.d.comb += [queue.w_data.eq(i.payload), queue.w_en.eq(i.valid), i.ready.eq(queue.w_rdy)]
            m.d.comb += queue.r_en.eq(take)
            addends.append(scaled(queue.r_data.as_signed(), share.multiplier))
            queues.append(queue)
        m.d.comb += all_here.eq(Cat(queue.r_rdy for queue in queues).all())
        if any(self._bias):
            addends.append(self._present_bias(m, take))
        with m.If(moving):
            valid = delayed(m, all_here, self._stages)
            total = pipelined_sum(m, [registered(m, addend) for addend in addends], self._stages - 1)
        m.d.comb += [self.o.valid.eq(valid), self.o.payload.eq(total)]
        return m

    def _present_bias(self, m: Module, take: Value) -> Value:
        classes = len(self._bias)
        m.submodules.bias = memory = Memory(shape=signed(signed_width(self._bias)), depth=classes, init=self._bias)
        read, index = memory.read_port(), Signal(range(classes))
        m.d.comb += read.addr.eq(Mux(take, successor(index, classes), index))
        m.d.sync += index.eq(read.addr)
        return read.data
