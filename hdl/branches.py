# amaranth: UnusedElaboratable=no
"""Splits a stream between blocks of unequal delay, and joins what they give."""

from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright.arrays import Integers

from .fifo import Fifo
from .pipeline import concatenate, transfer
from .streams import Chain, broadcast

_AGE = 1 << 32  # more clocks than any block takes


class Branches(wiring.Component):
    """Gives every beat to each of `arms`, and joins their beats, the first's in the lowest bits.

    An arm that is early has a queue. It is just deep enough that no beat waits when an image's beats come at the
    clocks `arrivals`, again every `period`, and that no gap in them can cause a deadlock.
    """

    def __init__(self, arms: Sequence[Chain], arrivals: Integers, period: int) -> None:
        depths = _queue_depths(arms, arrivals, period)
        self._arms = [
            Chain({"arm": arm, "queue": Fifo(len(arm.o.payload), depth)}) if depth else arm
            for arm, depth in zip(arms, depths, strict=True)
        ]
        width = sum(len(arm.o.payload) for arm in arms)
        super().__init__({"i": In(stream.Signature(len(arms[0].i.payload))), "o": Out(stream.Signature(width))})

    def departures(self, arrivals: Integers) -> Integers:
        return np.max([arm.departures(arrivals) for arm in self._arms], axis=0)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        broadcast(m, "fork", wiring.flipped(self.i), [arm.i for arm in self._arms])
        give = transfer(m, "give", self.o)
        for number, arm in enumerate(self._arms):
            m.submodules[f"branch{number}"] = arm
            m.d.comb += arm.o.ready.eq(give)
        m.d.comb += self.o.valid.eq(Cat(arm.o.valid for arm in self._arms).all())
        m.d.comb += self.o.payload.eq(concatenate([arm.o.payload for arm in self._arms]))
        return m


def _queue_depths(arms: Sequence[Chain], arrivals: Integers, period: int) -> list[int]:
    # With ages between beats, pipelines run empty. An arm must hold all it gives until the others have their input.
    count = len(arrivals)
    needs = np.array([arm.departures(np.arange(count) * _AGE) // _AGE for arm in arms])
    least = [_backlog(each, needs.max(0), count) for each in needs]

    times = np.array([arm.departures(arrivals) for arm in arms])
    depths = np.array(least)
    while True:  # a queue's own clock may make another arm early
        joined = (times + (depths > 0)[:, None]).max(0)
        deeper = np.maximum(depths, [_backlog(each, joined, period) for each in times])
        if (deeper == depths).all():
            return depths.tolist()
        depths = deeper


def _backlog(coming: Integers, going: Integers, period: int) -> int:
    """The most beats that have come and not gone, where both lists of times repeat every `period`."""
    starts = period * np.arange((going[-1] - coming[0]) // period + 1)[:, None]
    coming, going = (starts + coming).ravel(), (starts + going).ravel()
    return int((np.searchsorted(coming, coming, "right") - np.searchsorted(going, coming, "right")).max())
