"""Everything about a wired core but its gates. It is quick to make, so costs and timing come from it."""

from clausewright import Composite
from clausewright.export.words import signed_width
from clausewright.views import HostView

from ..ports import Ports, input_streams
from ..winner import Winner
from .front import Front, check_width
from .limits import MAX_VECTOR_BITS, check_size
from .schedule import plan_votes
from .voter import Voter


class WiredPlan:
    def __init__(self, model: Composite, width: int) -> None:
        check_size(model)
        check_width(model, width)
        inputs = input_streams(model, width)
        fed = [each.view if isinstance(each.view, HostView) else None for each in model.specialists]
        self.fronts = [
            Front(source, {k: each for k, each in enumerate(model.specialists) if fed[k] == source.host_view})
            for source in inputs
        ]
        period = max(front.period for front in self.fronts)
        self.schedule, self.bias = plan_votes(model, min(period - Voter.idle_clocks, MAX_VECTOR_BITS)), model.bias
        self.ports = Ports(
            inputs,
            model.classes,
            signed_width(model.sum_bounds),
            max(period, self.schedule.steps + Voter.idle_clocks),
            max(front.latency for front in self.fronts) + Voter.latency(self.schedule) + Winner.latency,
        )
