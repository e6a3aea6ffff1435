"""Applies the formulas of `trainer/varying.py` to whole arrays on the current GPU."""

import cupy
import numpy as np

from clausewright.views.plain import Array

from ..augmentation import Variations
from ..varying import blend, locate, relight
from .launching import upload


def vary(images: Array, variations: Variations) -> Array:
    """Integers shaped (channels, height, width, variations), from `images` on the device."""
    (_, height, width, channels), count = images.shape, len(variations)
    image, top, down, drift, left, lean, right, gain, offset = upload(variations.T)
    y, x = cupy.arange(height, dtype=np.int32).reshape(-1, 1, 1), cupy.arange(width, dtype=np.int32).reshape(-1, 1)
    *rows, downward = locate(top + y * down + x * drift, height)
    *columns, rightward = locate(left + y * lean + x * right, width)

    source = images.take(image, axis=0).transpose(3, 1, 2, 0).astype(np.int32, order="C").reshape(channels, -1)
    numbers = cupy.arange(count, dtype=np.int32)
    rows, columns = [row * (width * count) for row in rows], [column * count + numbers for column in columns]
    top_left, top_right, bottom_left, bottom_right = (
        source.take(row + column, axis=1) for row in rows for column in columns
    )
    return relight(blend(top_left, top_right, bottom_left, bottom_right, downward, rightward), gain, offset)
