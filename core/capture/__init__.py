"""Captures: how a device's raw input becomes a model's image, in integers that Python, C and gates compute alike.

A new kind of capture implements `Capture` and joins `StoredCapture`. Each back end has one table of the kinds that it
supports, which it reads with `dispatch`, so a back end that lacks the new kind refuses it by name.
"""

from collections.abc import Mapping
from typing import Protocol, TypeVar

from numpy.typing import ArrayLike

from ..arrays import Bytes, Images, Shape
from ..errors import require
from .camera import PIXEL_FORMATS, Camera
from .readings import Readings

__all__ = ["PIXEL_FORMATS", "Camera", "Capture", "Readings", "StoredCapture", "dispatch"]

_Entry = TypeVar("_Entry")


class Capture(Protocol):
    """What every kind of capture provides. Captures are frozen."""

    def __hash__(self) -> int: ...

    @property
    def input_shape(self) -> Shape:
        """The shape of one raw input, in bytes."""

    @property
    def image_shape(self) -> Shape:
        """The height, width and channels of the image that it makes."""

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the input's values, or nothing if they have none."""

    def without_names(self) -> "Capture":
        """Returns only what decides the images."""

    def describe(self) -> str:
        """Describes the input in a phrase, for messages and comments."""

    def as_input(self, array: ArrayLike, /) -> Bytes | None:
        """Returns `array` as raw inputs, shaped (inputs, *`input_shape`), or None if it holds something else."""

    def images(self, inputs: ArrayLike, /) -> Images:
        """Returns the image of each raw input."""

    def input_for(self, images: Images, /) -> Bytes:
        """Returns raw inputs that give these images, or nearly, so that a device can be tested without real ones."""


StoredCapture = Camera | Readings
"""The kinds that a model file can hold."""


def dispatch(table: Mapping[type, _Entry], capture: Capture, back_end: str) -> _Entry:
    """Returns a back end's entry for this kind of capture. A kind that its `table` lacks is an error."""
    kind, known = type(capture), " or ".join(each.__name__ for each in table)
    require(kind in table, f"{back_end} does not support a capture of the kind {kind.__name__}; use {known}")
    return table[kind]
