"""Makes the images that `Variations` describe. The formulas take numbers or arrays, so every device shares them."""

from typing import Any

import numpy as np

from clausewright.arrays import Bytes, Images, Integers
from clausewright.simd import inlined, kernel

from .augmentation import GAIN_BITS, PLACE_BITS, Variations

_WHOLE = 1 << PLACE_BITS
_BLEND_BITS = 8


def locate(place: Any, side: int) -> tuple[Any, Any, Any]:
    """The pixels before and after a place, and the second one's weight. Past its border, an image is reflected."""
    last = (side - 1) << PLACE_BITS
    inside = np.maximum(last - np.abs(last - np.abs(place)), 0)
    before = inside >> PLACE_BITS
    return before, np.minimum(before + 1, side - 1), (inside & (_WHOLE - 1)) >> (PLACE_BITS - _BLEND_BITS)


def blend(top_left: Any, top_right: Any, bottom_left: Any, bottom_right: Any, down: Any, right: Any) -> Any:
    top = (top_left << _BLEND_BITS) + (top_right - top_left) * right
    bottom = (bottom_left << _BLEND_BITS) + (bottom_right - bottom_left) * right
    return ((top << _BLEND_BITS) + (bottom - top) * down + (1 << (2 * _BLEND_BITS - 1))) >> (2 * _BLEND_BITS)


def relight(value: Any, gain: Any, offset: Any) -> Any:
    return np.minimum(np.maximum((value * gain + offset) >> GAIN_BITS, 0), 255)


def vary(images: Images, variations: Variations) -> Images:
    _, height, width, channels = images.shape
    rows = np.ascontiguousarray(images).reshape(len(images), height, -1).view()
    rows.flags.writeable = False  # or the kernel would be compiled once more for images that are read-only
    varied = np.empty((len(variations), height, width * channels), np.uint8)
    _vary(rows, channels, variations, np.empty(width * channels, np.uint32), varied, varied.reshape(len(varied), -1))
    return varied.reshape(len(varied), height, width, channels)


_locate, _blend, _relight = inlined(locate), inlined(blend), inlined(relight)


@inlined
def _move(source: Bytes, channels: int, variation: Integers, columns: Integers, target: Bytes) -> None:
    """Whole pixels need no blending, and every row takes the same columns."""
    height, width = len(source), source.shape[1] // channels
    for x in range(width):
        first = _locate(variation[4] + x * variation[6], width)[0] * channels
        for channel in range(channels):
            columns[x * channels + channel] = first + channel
    for y in range(height):
        row, moved = source[_locate(variation[1] + y * _WHOLE, height)[0]], target[y]
        for at in range(len(columns)):
            moved[at] = row[columns[at]]


@inlined
def _warp(source: Bytes, channels: int, variation: Integers, target: Bytes) -> None:
    height, width = len(source), source.shape[1] // channels
    for y in range(height):
        for x in range(width):
            above, below, down = _locate(variation[1] + y * variation[2] + x * variation[3], height)
            before, after, right = _locate(variation[4] + y * variation[5] + x * variation[6], width)
            top, bottom = source[np.uint64(above)], source[np.uint64(below)]
            for channel in range(channels):
                a, b = np.uint64(before * channels + channel), np.uint64(after * channels + channel)
                corners = np.int64(top[a]), np.int64(top[b]), np.int64(bottom[a]), np.int64(bottom[b])
                target[y, np.uint64(x * channels + channel)] = _blend(*corners, down, right)


@kernel
def _vary(images: Bytes, channels: int, variations: Variations, columns: Integers, varied: Bytes, flat: Bytes) -> None:
    for index, variation in enumerate(variations):
        image, top, down, drift, left, lean, right, gain, offset = variation
        if down == abs(right) == _WHOLE and drift == lean == (top | left) & (_WHOLE - 1) == 0:
            _move(images[image], channels, variation, columns, varied[index])
        else:
            _warp(images[image], channels, variation, varied[index])
        values = flat[index]
        for at in range(len(values)):
            values[at] = _relight(np.int32(values[at]), gain, offset)
