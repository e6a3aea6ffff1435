"""The clocks that an image takes. They depend on the model, but not on the pixels."""

from math import prod
from typing import NamedTuple

import numpy as np

from clausewright import Composite

from ..capture import stage_for
from ..winner import Winner
from .clause_unit import vote_latency
from .dimensions import Dimensions
from .passes import Kind
from .readout import class_clocks
from .runs import runs_for
from .view_sequencer import DECODE_CLOCKS, DRAIN_CLOCKS, entry_clocks

_HANDOVER_CLOCKS = 3  # from the intake to the views, and from those to the clause units


class Timing(NamedTuple):
    """The clocks of each phase. One image's results leave while the next one's pixels come."""

    pixels: int
    views: int
    clauses: int
    results: int
    lead_in: int = 0
    """From a capture's first beat to its first pixel."""
    capture: int = 0
    """From one of its frames to the next, if the engine were always ready for an image."""
    unsure: bool = False

    @property
    def cycles_per_image(self) -> int:
        return max(self.capture, max(self.pixels, self.results + self.unsure) + self.views + self.clauses)

    @property
    def latency(self) -> int:
        return self.lead_in + self.pixels + self.views + self.clauses + self.results - 1 + Winner.latency(self.unsure)


def timing(model: Composite, engine: Dimensions) -> Timing:
    program, runs = engine.program, runs_for(model, engine)
    views = _HANDOVER_CLOCKS
    for each, reads in zip(program.views.passes, program.reads, strict=True):
        pixels = program.rows(each.result) * program.columns_visited(each)
        if each.kind == Kind.COMPARE:
            planes = len(runs.placement.levels[each.result])
            views += DECODE_CLOCKS + (planes + 1) * entry_clocks(engine) + planes * (pixels + DRAIN_CLOCKS)
        else:
            views += DECODE_CLOCKS + pixels * (len(reads) + 1) + DRAIN_CLOCKS
    clauses = runs.cycles + vote_latency(engine)
    plain = Timing(
        prod(engine.image_shape), views, clauses, engine.classes * class_clocks(engine), unsure=engine.unsure
    )
    if model.capture is None:
        return plain
    # The intake takes a channel a clock, and the whole capture waits for it.
    stage, channels = stage_for(model.capture), engine.image_shape[2]
    waits = int((channels - np.diff(stage.offers)).clip(0).sum())
    first, last = stage.offers[[0, -1]].tolist()
    return plain._replace(pixels=last - first + waits + channels, lead_in=first, capture=stage.period + waits)
