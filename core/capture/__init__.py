"""How a device's raw input becomes a model's image, in integers that Python, C and gates compute alike."""

from .camera import PIXEL_FORMATS, Camera
from .readings import Readings

Capture = Camera | Readings

__all__ = ["PIXEL_FORMATS", "Camera", "Capture", "Readings"]
