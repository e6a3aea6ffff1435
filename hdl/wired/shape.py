"""The choices that fix a wired core's hardware."""

from functools import lru_cache
from typing import ClassVar

import msgspec

from clausewright import Composite

from ..cost import Chip, Cost
from ..ports import Ports
from .core import WiredCore
from .costing import wired_cost
from .plan import WiredPlan

_MHZ = {"ice40": 48.0, "ecp5": 100.0}
_plan = lru_cache(maxsize=1)(WiredPlan)  # its ports and its cost are asked for together


class Wired(msgspec.Struct, frozen=True, tag="wired", tag_field="core"):
    kind: ClassVar[str] = "wired"

    width: int = 1
    """Pixels a clock."""

    def ports(self, model: Composite) -> Ports:
        return _plan(model, self.width).ports

    def cost(self, model: Composite, chip: Chip) -> Cost:
        return wired_cost(_plan(model, self.width), chip)

    def mhz(self, chip: Chip) -> float:
        return _MHZ[chip.family]

    def core(self, model: Composite, chip: Chip | None = None) -> WiredCore:
        return WiredCore(model, self.width)
