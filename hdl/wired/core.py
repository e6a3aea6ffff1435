# amaranth: UnusedElaboratable=no
"""The wired core: input streams → capture → pacers → views and windows → clause banks → voter → argmax."""

from functools import lru_cache
from typing import ClassVar

import msgspec
from amaranth import Cat, Const, Module, Value
from amaranth.lib import wiring

from clausewright import Composite

from ..argmax import Argmax, slack_for
from ..capture import connect_input, connect_results
from ..cost import Chip, Cost
from ..datapath import Datapath
from ..families import family_of
from ..link.protocol import Pacing
from ..pipeline import concatenate, wire
from ..ports import PIXELS, Ports
from .clauses import build_bank, guard_sizes
from .cost import wired_cost
from .pacer import Pacer
from .plan import WiredPlan
from .voter import Voter


class WiredCore(wiring.Component):
    """An Amaranth component that computes the class sums of `model`, taking `width` pixels a clock.

    Its attribute `ports` describes its streams and predicts its timing.
    """

    def __init__(self, model: Composite, width: int = 1) -> None:
        self._plan = WiredPlan(model, width)
        self.ports = self._plan.ports
        super().__init__(self.ports.signature)

    @property
    def cycles_per_image(self) -> int:
        """The clocks from one image to the next, when no stream stalls."""
        return self.ports.cycles_per_image

    @property
    def latency(self) -> int:
        """The clocks from an image's first beat to its last result, when no stream stalls."""
        return self.ports.latency

    def elaborate(self, platform: object) -> Module:
        m, plan, ports = Module(), self._plan, self.ports
        m.submodules.voter = voter = Voter(plan.schedule, plan.bias, ports.sum_bits)
        m.submodules.winner = winner = Argmax(ports.classes, ports.sum_bits, plan.margin > 0)
        if plan.margin:
            m.d.comb += winner.slack.eq(slack_for(plan.margin, ports.sum_bits))
        wiring.connect(m, voter.o, winner.i)
        room = connect_results(m, self, winner.o, plan.capture, ports.classes, plan.rows_in_flight)

        pacers = [Pacer(front) for front in plan.fronts]
        granted = wire(m, "granted", voter.free & Cat(pacer.asking for pacer in pacers).all())
        m.d.comb += [voter.start.eq(granted), *(pacer.granted.eq(granted) for pacer in pacers)]
        guards, banks = guard_sizes(int((plan.schedule.rings >= 0).sum())), dict[int, list[Value]]()
        for front, pacer in zip(plan.fronts, pacers, strict=True):
            m.submodules[f"{front.source.name}_pacer"] = pacer
            stage = plan.capture if front.source.name == PIXELS else None
            wiring.connect(
                m, connect_input(m, getattr(self, front.source.name), stage, rest=plan.rest, enabled=room), pacer.i
            )
            m.submodules[f"{front.source.name}_views"] = views = Module()
            datapath = Datapath(views, front.delays, pacer.tick, pacer.source)
            for index, window in front.windows.items():
                m.submodules[f"clauses{index}"] = bank = Module()
                banks[index] = build_bank(bank, window, front.taps[index], datapath, guards)

        flags = [*(flag for index in sorted(banks) for flag in banks[index]), Const(0, 1)]  # the last is for `EMPTY`
        for word, ring in zip(voter.flags, plan.schedule.rings.T.tolist(), strict=True):
            m.d.comb += word.eq(concatenate([flags[clause] for clause in ring]))
        return m


_plan = lru_cache(maxsize=1)(WiredPlan)  # its ports and its cost are asked for together


class Wired(msgspec.Struct, frozen=True, tag="wired", tag_field="core"):
    """The configuration of a wired core, which has the model built into its gates."""

    kind: ClassVar[str] = "wired"

    width: int = 1
    """The number of pixels that the core takes in a clock."""

    def ports(self, model: Composite) -> Ports:
        """Returns the streams and the timing of this core for `model`."""
        return _plan(model, self.width).ports

    def pacing(self, model: Composite) -> Pacing:
        """Returns where in an input the core stops taking it, which is nowhere."""
        return Pacing()

    def cost(self, model: Composite, chip: Chip) -> Cost:
        """Estimates the LUTs and RAMs that this core for `model` takes on `chip`."""
        return wired_cost(_plan(model, self.width), chip)

    def mhz(self, chip: Chip) -> float:
        """Returns the clock frequency to aim at on `chip`."""
        return family_of(chip).core_mhz[self.kind]

    def core(self, model: Composite, chip: Chip | None = None) -> WiredCore:
        """Returns the Amaranth component for `model`. It is the same on every chip."""
        return WiredCore(model, self.width)
