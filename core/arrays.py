"""The array types that pass between the parts, and the conversion of users' arrays into `Images`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import ClausewrightError, require
from .limits import MAX_CHANNELS, MAX_IMAGE_SIDE

Shape = tuple[int, int, int]
"""Height, width and channels (or planes)."""

Images = NDArray[np.uint8]
"""Pixels, shaped (images, height, width, channels)."""

Maps = NDArray[Any]
"""Integers or bits on their way through a view, shaped (images, channels, height, width)."""

Planes = NDArray[np.bool_]
"""What a view gives, shaped (images, planes, height, width)."""

Bits = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]
Floats = NDArray[np.float32]
Integers = NDArray[np.signedinteger[Any]]

_LUMA, _LUMA_BITS = (9798, 19235, 3735), 15  # 0.299, 0.587 and 0.114
_AT_ONCE = 1 << 20  # pixels, so that no large array is copied as floats
_SAMPLE = 64
_CLEARLY_SMOOTHER = 0.9


def describe_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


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
    """Converts an array shaped (images, height, width[, channels]), of any values that `as_pixels` accepts."""
    pixels = np.asarray(array)
    require(pixels.ndim in (3, 4), _expected(pixels.shape))
    if pixels.ndim == 3:
        pixels = pixels[..., None]
    check_image_shape(pixels.shape[1:])
    return as_pixels(pixels)


def interpret_images(array: ArrayLike, shape: Shape | None = None) -> Images:
    """Like `as_images`, but also accepts channels first and flat rows of `shape`. The result's shape may differ."""
    try:
        pixels = np.asarray(array)
    except ValueError as error:
        raise ClausewrightError("the images are of different sizes; make them one size") from error
    found = shape_of_images(pixels.shape, [shape] if shape else [])
    check_image_shape(found)
    return arranged(as_pixels(pixels), found)


def shape_of_images(array_shape: tuple[int, ...], known: Sequence[Shape]) -> Shape:
    """Returns the height, width and channels of an array's images. The `known` shapes settle any doubt."""
    match array_shape:
        case (_, length) if fitting := [shape for shape in known if math.prod(shape) == length]:
            return fitting[0]
        case (_, height, width):
            return height, width, 1
        case (_, first, middle, last):
            as_given, turned = (first, middle, last), (middle, last, first)
            if as_given in known or turned in known:
                return as_given if as_given in known else turned
            require(
                not first == last == 3 < middle,
                f"images of {describe_shape(as_given)} could have their channels first or last; "
                f"give their size (--size {middle}x3 for last, or 3x{middle} for first)",
            )
            return turned if first <= MAX_CHANNELS < last else as_given
    raise ClausewrightError(_expected(array_shape, known))


def arranged(pixels: Bytes, shape: Shape) -> Images:
    """Returns the pixels as (images, *`shape`), where `shape` comes from `shape_of_images`."""
    height, width, channels = shape
    if channels > 1 and pixels.ndim == 2 and _are_planes(pixels, shape):
        pixels = pixels.reshape(-1, channels, height, width)
    elif pixels.ndim < 4 or pixels.shape[1:] == shape:
        return pixels.reshape(-1, *shape)
    return np.ascontiguousarray(pixels.transpose(0, 2, 3, 1))


def as_pixels(values: NDArray[Any]) -> Bytes:
    """Whole numbers from 0 to 255 stay as they are. True is 255, and so is 1.0 if no float is greater."""
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.bool_:
        return values * np.uint8(255)
    require(values.dtype.kind in "iuf", f"images hold {values.dtype}; pixels must be numbers from 0 to 255")
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    is_unit = values.dtype.kind == "f" and low * 255 > -0.5 and high * 255 < 255.5
    pixels, step = np.empty(values.shape, np.uint8), max(1, _AT_ONCE * len(values) // max(1, values.size))
    for start in range(0, len(values), step):
        part = values[start : start + step]
        with np.errstate(invalid="ignore"):
            pixels[start : start + step] = np.rint(part * np.float32(255)) if is_unit else part
        if not is_unit and not np.array_equal(pixels[start : start + step], part):
            raise ClausewrightError(
                f"{values.dtype} pixels run from {low:g} to {high:g}, but must be whole numbers from 0 to 255, "
                f"or floats from 0 to 1; {_remedy(low, high)}"
            )
    return pixels


def to_grey(images: Images) -> Images:
    """Converts RGB images to grey, and rounds as OpenCV does."""
    grey, step = np.empty((*images.shape[:3], 1), np.uint8), max(1, _AT_ONCE // math.prod(images.shape[1:]))
    for start in range(0, len(images), step):
        total = sum(images[start : start + step, ..., channel] * np.uint32(_LUMA[channel]) for channel in range(3))
        grey[start : start + step, ..., 0] = total + (1 << _LUMA_BITS - 1) >> _LUMA_BITS
    return grey


def _remedy(low: float, high: float) -> str:
    if math.isnan(low):
        return "fill in the NaNs"
    if low < 0:
        return "they look normalised, so undo that"
    return "scale them, as by >> 8 for 16 bits" if high > 255 else "scale and round them"


def _expected(array_shape: tuple[int, ...], known: Sequence[Shape] = ()) -> str:
    wanted = f"an array of images of {describe_shape(known[0])}, even for one" if known else ""
    return f"images have shape {array_shape}; expected {wanted or '(images, height, width), then any channels'}"


def _are_planes(rows: Bytes, shape: Shape) -> bool:
    """Whether flat rows hold one channel after another, as CIFAR's do. Read rightly, neighbours are alike."""
    height, width, channels = shape
    sample = rows[:: max(1, len(rows) // _SAMPLE)].astype(np.int16)
    interleaved, planes = sample.reshape(-1, *shape), np.moveaxis(sample.reshape(-1, channels, height, width), 1, 3)

    def roughness(images: NDArray[np.int16]) -> int:
        return sum(int(abs(np.diff(images, axis=axis)).sum()) for axis in (1, 2))

    return roughness(planes) < _CLEARLY_SMOOTHER * roughness(interleaved)
