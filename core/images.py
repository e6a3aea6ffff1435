"""Turns the arrays that users hand over into `Images`, or says why it cannot."""

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Images, Shape, describe_shape
from .errors import require
from .limits import MAX_CHANNELS, MAX_IMAGE_SIDE


def check_image_shape(shape: Shape) -> None:
    height, width, channels = shape
    require(
        1 <= channels <= MAX_CHANNELS,
        f"images of {describe_shape(shape)} have {channels} channels, and 1 to {MAX_CHANNELS} are allowed; "
        "put the channels last: (images, height, width, channels)",
    )
    require(
        min(height, width) >= 1 and max(height, width) <= MAX_IMAGE_SIDE,
        f"images of {height}×{width} must be resized to between 1 and {MAX_IMAGE_SIDE} pixels a side",
    )


def as_images(array: ArrayLike) -> Images:
    """Accepts (images, height, width[, channels]) of whole numbers from 0 to 255. True counts as 255."""
    pixels = np.asarray(array)
    require(
        pixels.ndim in (3, 4),
        f"images have shape {pixels.shape}; expected (images, height, width), then any channels",
    )
    if pixels.ndim == 3:
        pixels = pixels[..., None]
    check_image_shape(pixels.shape[1:])
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.bool_:
        return pixels * np.uint8(255)
    require(pixels.dtype.kind in "iuf", f"images hold {pixels.dtype}; pixels must be numbers from 0 to 255")
    with np.errstate(invalid="ignore"):
        converted = pixels.astype(np.uint8)
    require(
        np.array_equal(converted, pixels),
        f"{pixels.dtype} pixels run from {pixels.min(initial=255):g} to {pixels.max(initial=0):g}, "
        "but must be whole numbers from 0 to 255; scale and round them",
    )
    return converted


def interpret_images(array: ArrayLike, shape: Shape | None = None) -> Images:
    return as_images(array)
