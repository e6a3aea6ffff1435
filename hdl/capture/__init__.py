"""A model's capture in gates: the block that turns a camera's frames, or readings, into a core's pixels."""

from functools import lru_cache

from clausewright.capture import Camera, Capture

from .block import captured, give_results
from .camera import CameraStage
from .readings import ReadingsStage, float_readings, guard_cost
from .stage import Stage

__all__ = ["Stage", "captured", "float_readings", "give_results", "guard_cost", "stage_for"]


@lru_cache(maxsize=8)
def stage_for(capture: Capture) -> Stage:
    return CameraStage(capture) if isinstance(capture, Camera) else ReadingsStage(capture)
