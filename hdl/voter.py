"""Adds up the weights of the clauses that fired."""

from itertools import accumulate, pairwise

import numpy as np
from amaranth import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from clausewright.export.words import bit_rows, hex_lines, signed_width

from .pipeline import advance, delayed, pipelined_sum, registered, sum_stages
from .schedule import Schedule


class Voter(wiring.Component):
    """Takes a beat with a bit for each of `schedule.clauses`, and gives one sum for each class."""

    def __init__(self, schedule: Schedule, sum_bits: int) -> None:
        self._schedule = schedule
        self._stages = 1 + sum_stages(len(schedule.lanes))
        self.latencies = schedule.class_ends + self._stages + 1
        """The clocks from the beat to each class's sum."""
        super().__init__(
            {"i": In(stream.Signature(len(schedule.clauses))), "o": Out(stream.Signature(signed(sum_bits)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, schedule = self.i, self.o, self._schedule
        turn_bits, weight_bits = int(schedule.turns.max()).bit_length(), signed_width(schedule.weights)
        ends = np.isin(np.arange(schedule.steps), schedule.class_ends)
        fields = [
            bit_rows(ends, 1),
            bit_rows(schedule.turns, turn_bits),
            bit_rows(schedule.weights, weight_bits),
        ]
        rows = np.concatenate(fields, axis=1)
        words = [int(word, 16) for word in hex_lines(rows).split()]
        m.submodules.weights = memory = Memory(shape=rows.shape[1], depth=len(words), init=words)
        read = memory.read_port()
        ends_class, turn, weights = read.data[0], read.data[1 : 1 + turn_bits], read.data[1 + turn_bits :]

        step, moving = Signal(range(schedule.steps)), advance(m, o)
        final = Signal(init=schedule.steps == 1)  # a register, because every `ready` upstream hangs on it
        # The memory is given the coming step, so its output is always that of the present one.
        m.d.comb += read.addr.eq(Mux(moving & i.valid, Mux(final, 0, step + 1), step))
        m.d.sync += [step.eq(read.addr), final.eq(read.addr == schedule.steps - 1)]
        m.d.comb += i.ready.eq(moving & final)

        votes = []
        for lane, (start, stop) in enumerate(pairwise(accumulate(map(len, schedule.lanes), initial=0))):
            fired = i.payload[start:stop].bit_select(turn, 1) if turn_bits else i.payload[start:stop]
            votes.append(Mux(fired, weights.word_select(lane, weight_bits).as_signed(), 0))

        fresh = Signal(init=1)
        with m.If(moving):
            subtotal = pipelined_sum(m, [registered(m, vote) for vote in votes], self._stages - 1)
            valid = delayed(m, i.valid, self._stages)
            closing = delayed(m, i.valid & ends_class, self._stages)
            m.d.sync += o.valid.eq(closing)
            with m.If(valid):
                m.d.sync += [o.payload.eq(Mux(fresh, 0, o.payload) + subtotal), fresh.eq(closing)]
        return m
