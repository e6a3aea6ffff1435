"""A model's capture as gates, which turn a camera's frames or a sensor's readings into a core's pixels."""

from functools import lru_cache

from clausewright.capture import Camera, Capture

from .camera import CameraStage
from .readings import ReadingsStage, connect_results, float_readings, guard_cost
from .stage import CaptureStage, connect_input

__all__ = ["CaptureStage", "connect_input", "connect_results", "float_readings", "guard_cost", "stage_for"]


@lru_cache(maxsize=8)
def stage_for(capture: Capture) -> CaptureStage:
    return CameraStage(capture) if isinstance(capture, Camera) else ReadingsStage(capture)
