"""The plan of all that lies between one input stream and the clauses' flags."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from clausewright import Specialist
from clausewright.arrays import Integers

from ..circuit.delays import Delays
from ..circuit.nodes import Circuit
from ..ports import InputStream
from .limits import check_window
from .maps import MapBuilder, input_lanes, traced_views
from .raster import Lanes, Raster
from .window import Window

_MOST_STAGED_CLAUSES = 8000  # none of our chips holds more, and staging makes an export three times as slow
QUEUE_CLOCKS = 2  # from a beat to the first tick that can use it
_SPARE_BEATS = 4  # the queue's flags are registers, so it must not be just full when it starts an image


class Front:
    """An image is a frame of `period` ticks. Its last patches are matched while the next frame begins, and on
    that frame's tick `handover` the clauses' flags go to the voter.
    """

    def __init__(self, source: InputStream, specialists: dict[int, Specialist]) -> None:
        self.source, circuit = source, Circuit()
        self.windows: dict[int, Window] = {}
        may_stage = sum(len(each.clauses) for each in specialists.values()) <= _MOST_STAGED_CLAUSES
        for (index, specialist), (raster, plane) in zip(
            specialists.items(), _planes(circuit, source, list(specialists.values())), strict=True
        ):
            if len(chosen := np.flatnonzero(specialist.voting)):
                check_window(specialist)
                self.windows[index] = Window(specialist.clauses, chosen, raster, plane, may_stage)

        done = max([0, *(window.last_tick + window.time + 1 for window in self.windows.values())])
        self.line_ticks = Raster(source).line_ticks
        # A tiny image gets idle lines, so that no more than two frames are ever in the datapath.
        self.lines = max(source.shape[0], max(done // 2, 1) // self.line_ticks + 1)
        self.period = self.lines * self.line_ticks
        self.handover = max(1, done - self.period)
        # A quick view waits, or its first patches would count for the image before.
        self.taps = {
            index: window.taps(circuit, max(window.time, self.handover - window.first_tick))
            for index, window in self.windows.items()
        }
        self.delays = Delays(circuit, [tap for taps in self.taps.values() for tap in taps])

    @property
    def head_start(self) -> int:
        """The beats that must be queued before a frame starts, so that it is sure to push the last one out."""
        return min(self.handover + 1, self.source.beats)

    @property
    def queue_depth(self) -> int:
        return 1 << (self.head_start + _SPARE_BEATS - 1).bit_length()

    @property
    def latency(self) -> int:
        """Clocks from an image's first beat until it asks for the voter."""
        return self.latency_for(range(self.source.beats))

    def latency_for(self, arrivals: Sequence[int] | Integers) -> int:
        """The clock on which it asks for the voter, if it is idle and the beats come on these clocks."""
        start = max(arrivals[self.head_start - 1], arrivals[-1] - (self.source.beats - 1)) + QUEUE_CLOCKS
        return int(start) + self.period + self.handover


def _planes(
    circuit: Circuit, source: InputStream, specialists: Sequence[Specialist]
) -> list[tuple[Raster, Callable[[int], Lanes]]]:
    """For each specialist, the raster of its view and a function that builds a plane of it."""
    if source.host_view is not None:
        return [(Raster(source), partial(input_lanes, circuit, source))] * len(specialists)
    graph, views = traced_views(specialists, source.shape[2])
    builder = MapBuilder(circuit, source, graph)
    return [(Raster(source, int(planes[0].source.block)), partial(builder.plane, planes)) for planes in views]
