"""Everything about a wired core but its gates. It is quick to make, so costs and timing come from it."""

from msgspec.structs import replace

from clausewright import Composite
from clausewright.export.words import signed_width
from clausewright.views import HostView

from ..capture import Stage, float_readings, stage_for
from ..ports import PIXELS, Ports, input_streams
from ..winner import Winner
from .front import QUEUE_CLOCKS, Front
from .limits import MAX_VECTOR_BITS, check_size
from .schedule import plan_votes
from .voter import Voter
from .widths import check_width

_AMPLE_VOTING_CLOCKS = 1024  # a capture leaves the voter more time, so it needs fewer adders; more adds only latency


class WiredPlan:
    def __init__(self, model: Composite, width: int) -> None:
        check_size(model)
        check_width(model, width)
        inputs = input_streams(model, width)
        fed = [each.view if isinstance(each.view, HostView) else None for each in model.specialists]
        self.fronts = [
            Front(
                replace(source, shape=model.image_shape) if source.name == PIXELS else source,
                {k: each for k, each in enumerate(model.specialists) if fed[k] == source.host_view},
            )
            for source in inputs
        ]
        period = max(front.period for front in self.fronts)
        self.capture = stage_for(model.capture) if model.capture and inputs[0].name == PIXELS else None
        spare = max(period, min(self.capture.period, _AMPLE_VOTING_CLOCKS)) if self.capture else period
        self.schedule, self.bias = plan_votes(model, min(spare - Voter.idle_clocks, MAX_VECTOR_BITS)), model.bias
        self.margin, self.floats = model.margin, float_readings(model.capture) if self.capture else None
        self.rest = 0
        """The clocks that the capture must leave between frames."""
        cycles, asking = max(period, self.schedule.steps + Voter.idle_clocks), max(f.latency for f in self.fronts)
        if self.capture:
            cycles, asking = self._fit_capture(self.capture, cycles, asking)
        latency = asking + Voter.latency(self.schedule) + Winner.latency(self.margin > 0)
        self.rows_in_flight = -(-latency // cycles) + 2
        """So many that the guard against NaN never slows the core."""
        unsure = bool(self.margin or self.floats)
        self.ports = Ports(inputs, model.classes, signed_width(model.sum_bounds), cycles, latency, unsure=unsure)

    def _fit_capture(self, stage: Stage, cycles: int, asking: int) -> tuple[int, int]:
        """The clocks an image, and those until the voter starts, from what they are with no capture."""
        front = self.fronts[0]
        own = front.latency_for(stage.offers)
        asking = max(asking, own)
        if stage.period > front.source.beats:
            # Pixels come with gaps. Frames that found the pacer now idle and now busy would have no steady rate.
            idle_again = asking + 1 - (int(stage.offers[front.head_start - 1]) + QUEUE_CLOCKS)
            self.rest = max(0, idle_again - stage.period, cycles + asking - own - stage.period)
        return max(cycles, stage.period + self.rest), asking
