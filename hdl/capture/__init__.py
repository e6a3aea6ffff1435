"""A model's capture as gates, which turn a camera's frames or a sensor's readings into a core's pixels."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from clausewright.capture import Camera, Capture, Readings, dispatch

from .camera import CameraStage
from .readings import ReadingsStage, connect_results, float_readings, guard_cost
from .stage import CaptureStage, connect_input

__all__ = ["CaptureStage", "connect_input", "connect_results", "float_readings", "guard_cost", "stage_for"]

_STAGES: dict[type, Callable[[Any], CaptureStage]] = {Camera: CameraStage, Readings: ReadingsStage}


@lru_cache(maxsize=8)
def stage_for(capture: Capture) -> CaptureStage:
    return dispatch(_STAGES, capture, "the FPGA core")(capture)
