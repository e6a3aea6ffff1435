"""Rows of numbers, which may be readings or the pixels of flattened images."""

import math
import re

import numpy as np

from ..arrays import Bytes, Shape, describe_shape
from .columns import indices_of
from .files import natural_order
from .options import IMAGE_OPTIONS, Options
from .sheets import PIXEL_NAME
from .stored import StoredArray

_LEAST_SIDE, _LEAST_FLOAT_SIDE = 8, 16  # of rows that are taken for square images


def are_readings(stored: StoredArray, options: Options) -> bool:
    if options.table or any(getattr(options, name) is not None for name in IMAGE_OPTIONS):
        return bool(options.table)
    if _look_like_pixels(stored):
        options.say(f"Taking each row for {describe_shape(squares(stored.shape[1])[0])} pixels; else give --table.")
        return False
    options.say(f"Taking each row for {stored.shape[1]:,} readings; if they are pixels, give their --size.")
    return True


def in_order(pixels: Bytes, names: tuple[str, ...]) -> Bytes:
    """Columns called pixel0, pixel1 and so on go by their numbers."""
    if len(names) == pixels.shape[1] and all(re.fullmatch(r"(?i)(px|pix|pixel)\W?_?\d+", name) for name in names):
        return pixels if (ordered := natural_order(names)) == list(names) else pixels[:, indices_of(ordered, names)]
    return pixels


def squares(length: int) -> list[Shape]:
    """The square grey or colour image that has `length` values, if there is one."""
    sides = {channels: math.isqrt(length // channels) for channels in (1, 3)}
    return [(side, side, channels) for channels, side in sides.items() if side * side * channels == length]


def _look_like_pixels(stored: StoredArray) -> bool:
    names, shapes, rows = stored.column_names, squares(stored.shape[1]), stored.read()
    if not shapes or not all(map(PIXEL_NAME.fullmatch, names)) or rows.dtype.kind not in "biuf":
        return False
    if names and names[0].lower().startswith(("px", "pix")):
        return True
    low, high = rows.min(), rows.max()
    if rows.dtype.kind == "f" and not np.array_equal(rows, rows.round()):
        return shapes[0][0] >= _LEAST_FLOAT_SIDE and 0 <= low <= high <= 1
    return shapes[0][0] >= _LEAST_SIDE and 0 <= low <= high <= 255
