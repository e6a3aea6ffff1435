"""An engine's shape, and what follows from it for a model."""

from typing import ClassVar

from clausewright import Composite
from clausewright.errors import require

from ..capture import float_readings, stage_for
from ..cost import Chip, Cost
from ..ports import Ports, input_streams
from .core import EngineCore
from .dimensions import Dimensions
from .estimate import capture_cost, estimate
from .packet import check_views, pack
from .runs import runs_for
from .timing import Timing, timing

_MHZ = {"ice40": 36.0, "ecp5": 70.0}


class Engine(Dimensions, frozen=True, tag_field="core", tag="engine"):
    """Fixes the hardware, which then runs any model of these views that fits. `engine_shapes` proposes some."""

    kind: ClassVar[str] = "engine"

    def ports(self, model: Composite) -> Ports:
        clocks = self.timing(model)
        figures = self.classes, self.sum_bits, clocks.cycles_per_image, clocks.latency
        unsure = bool(self.unsure or float_readings(model.capture))
        return Ports(input_streams(model), *figures, loads_model=True, unsure=unsure)

    def timing(self, model: Composite) -> Timing:
        check_views(model, self)
        return timing(model, self)

    def cost(self, model: Composite, chip: Chip) -> Cost:
        """It is the same for every model that the engine runs."""
        return estimate(self, chip) + capture_cost(model, chip)

    @staticmethod
    def mhz(chip: Chip) -> float:
        return _MHZ[chip.family]

    def core(self, model: Composite, chip: Chip | None = None) -> EngineCore:
        """Its gates are the same for every model that it runs. Only the timing in its `ports` is not."""
        require(
            self.model_rows > 0,
            f"an engine's depth of {self.depth:,} leaves no room for a model; "
            f"use more than {self.program.scratch_words:,}",
        )
        capture = stage_for(model.capture) if model.capture else None
        return EngineCore(self, self.ports(model), capture, spram=bool(chip and chip.cells.bulk_rams))

    def pack(self, model: Composite) -> bytes:
        """The packet for the stream `model`. Raises `ClausewrightError` if the engine cannot run the model."""
        return pack(model, self)

    def bytes_needed(self, model: Composite) -> int:
        """Of the engine's `bytes_held`."""
        check_views(model, self)
        return runs_for(model, self).rows * self.row_bytes

    @property
    def bytes_held(self) -> int:
        return self.model_rows * self.row_bytes
