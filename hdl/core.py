# amaranth: UnusedElaboratable=no
"""The wired core: input streams → views → windows → clause banks → voters → tally → winner."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from amaranth import Module
from amaranth.lib import wiring

from clausewright import Composite, Geometry, Specialist
from clausewright.export.words import signed_width
from clausewright.views import HostView, StreamingView

from .clause_bank import ClauseBank
from .clause_tree import guard_sizes, plant
from .limits import check_size, check_window
from .ports import RESULTS, InputStream, Ports, input_streams
from .schedule import plan_votes
from .streams import Chain, broadcast
from .tally import Share, Tally
from .views import view_chain
from .voter import Voter
from .window import SlidingWindow, WindowLayout
from .winner import Winner


@dataclass(frozen=True)
class _Front:
    """One view and its window, for all the specialists that look through it."""

    source: InputStream
    block: Chain
    layout: WindowLayout
    specialists: list[int]


class WiredCore(wiring.Component):
    """`model` as gates. `ports` describes its streams and predicts its timing."""

    def __init__(self, model: Composite) -> None:
        check_size(model)
        inputs = input_streams(model)
        beats = max(each.beats for each in inputs)
        # A class needs a step, and a second where its clauses straddle two turns of the lanes.
        schedules = [plan_votes(s, model.classes, max(beats, 2 * model.classes)) for s in model.specialists]
        period = max(beats, *(schedule.steps for schedule in schedules))
        self._fronts = _fronts(model, inputs, period)

        self._banks: dict[int, ClauseBank] = {}
        self._voters: dict[int, Voter] = {}
        guards = guard_sizes(sum(len(schedule.clauses) for schedule in schedules))
        arrivals = np.zeros((len(schedules), model.classes), np.int64)
        for front in self._fronts:
            last_window = front.block.departures(np.arange(front.source.beats))[-1]
            for index in front.specialists:
                specialist, schedule = model.specialists[index], schedules[index]
                conditions = front.layout.conditions(specialist.clauses, schedule.clauses)
                bank = self._banks[index] = ClauseBank(front.layout, plant(conditions, guards))
                voter = self._voters[index] = Voter(schedule, signed_width(specialist.sum_bounds(model.classes)))
                arrivals[index] = last_window + bank.latency + voter.latencies

        waits = (arrivals.max(0) - arrivals).max(1).tolist()
        shares = [
            Share(
                len(self._voters[index].o.payload),
                int(specialist.multiplier),
                min(wait, model.classes * -(-wait // period)),
            )
            for index, (specialist, wait) in enumerate(zip(model.specialists, waits, strict=True))
        ]
        sum_bits = signed_width(model.sum_bounds)
        self._tally, self._winner = Tally(shares, model.bias, sum_bits), Winner(model.classes, sum_bits)
        latency = int(arrivals.max()) + self._tally.latency + self._winner.latency
        self.ports = Ports(inputs, model.classes, sum_bits, period, latency)
        super().__init__(self.ports.signature)

    @property
    def cycles_per_image(self) -> int:
        return self.ports.cycles_per_image

    @property
    def latency(self) -> int:
        return self.ports.latency

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.tally, m.submodules.winner = self._tally, self._winner
        for source in self.ports.inputs:
            sinks = [front.block.i for front in self._fronts if front.source == source]
            broadcast(m, f"{source.name}_fork", wiring.flipped(getattr(self, source.name)), sinks)
        for number, front in enumerate(self._fronts):
            m.submodules[f"view{number}"] = front.block
            broadcast(m, f"view{number}_fork", front.block.o, [self._banks[k].i for k in front.specialists])
        for index, bank in self._banks.items():
            m.submodules[f"clauses{index}"] = bank
            m.submodules[f"voter{index}"] = voter = self._voters[index]
            wiring.connect(m, bank.o, voter.i)
            wiring.connect(m, voter.o, self._tally.inputs[index])
        wiring.connect(m, self._tally.o, self._winner.i)
        wiring.connect(m, self._winner.o, wiring.flipped(getattr(self, RESULTS)))
        return m


def _fronts(model: Composite, inputs: tuple[InputStream, ...], period: int) -> list[_Front]:
    sharing = defaultdict(list)
    for index, specialist in enumerate(model.specialists):
        view = specialist.view
        sharing[view.operations if isinstance(view, StreamingView) else view].append(index)
    sources = {each.host_view: each for each in inputs}
    fronts = []
    for indices in sharing.values():
        view = model.specialists[indices[0]].view
        layout = _shared_window([model.specialists[index] for index in indices])
        blocks = {"planes": view_chain(view, model.image_shape, period)} if isinstance(view, StreamingView) else {}
        source = sources[view if isinstance(view, HostView) else None]
        fronts.append(_Front(source, Chain({**blocks, "window": SlidingWindow(layout)}), layout, indices))
    return fronts


def _shared_window(specialists: list[Specialist]) -> WindowLayout:
    geometries = [specialist.clauses.geometry for specialist in specialists]
    height, width = max(g.window_height for g in geometries), max(g.window_width for g in geometries)
    geometry = Geometry(*map(int, (*geometries[0].shape, height, width)))
    check_window(geometry, specialists[0].view.name)
    return WindowLayout(geometry)
