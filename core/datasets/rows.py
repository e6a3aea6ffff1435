"""Rows of numbers, which may be readings or the pixels of flattened images."""

import math
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Bytes, Shape, describe_shape
from ..errors import require
from ..table_layout import Column, TableLayout
from .columns import find_column, indices_of
from .counters import is_counter
from .files import natural_order
from .options import IMAGE_OPTIONS, Options
from .sheets import PIXEL_NAME
from .stored import StoredArray

_LEAST_SIDE, _LEAST_FLOAT_SIDE = 8, 16  # of rows that are taken for square images
_NUMBERED_PIXEL = re.compile(r"(?i)(px|pix|pixel)\W?_?\d+")
COUNTS = "only counts rows or tells the time"


def are_readings(stored: StoredArray, options: Options) -> bool:
    if options.table or any(getattr(options, name) is not None for name in IMAGE_OPTIONS):
        return bool(options.table)
    if _look_like_pixels(stored):
        options.say(f"Taking each row for {describe_shape(squares(stored.shape[1])[0])} pixels; else give --table.")
        return False
    options.say(f"Taking each row for {stored.shape[1]:,} readings; if they are pixels, give their --size.")
    return True


def counters_in(stored: StoredArray, options: Options) -> list[int]:
    """The columns that only count rows or tell the time. No pixel is one."""
    table, width = stored.read(), stored.shape[1]
    if table.dtype.kind not in "iuf" or (not options.table and _are_all_pixels(stored, options)):
        return []
    names = stored.column_names if len(stored.column_names) == width else ("",) * width
    return [
        column
        for column, name in enumerate(names)
        if (options.table or not _NUMBERED_PIXEL.fullmatch(name)) and is_counter(table[:, column], name)
    ]


def layout_of_array(stored: StoredArray, options: Options) -> TableLayout:
    """Leaves out the counters of an array of readings."""
    names, width = stored.column_names, stored.shape[1]
    require(len(names) in (0, width), f"there are {len(names)} names for {width} features")
    kept = {find_column(names, width, name) for name in options.keep_columns or ()}
    counters = counters_in(stored, replace(options, table=True))

    def column(at: int) -> Column:
        return Column(at + 1, names[at] if names else "")

    check_kept({at: column(at).describe() for at in kept}, counters)
    left_out = tuple(column(at) for at in counters if at not in kept)
    require(len(left_out) < width, f"each column {COUNTS}; give --keep-column")
    for each in left_out:
        say_left_out(each, COUNTS, options)
    return TableLayout(width, left_out=left_out)


def without_left_out(stored: StoredArray, layout: TableLayout) -> StoredArray:
    """Of an array that has the columns of the training array. Any other is left as it is."""
    names = stored.column_names
    if layout.label or stored.shape[1] != layout.width or not layout.left_out:
        return stored
    places = [column.number - 1 for column in layout.left_out]
    if names and layout.left_out[0].name:
        places = [at for at, name in enumerate(names) if name in {column.name for column in layout.left_out}]
    names = tuple(name for at, name in enumerate(names) if at not in places)
    return StoredArray.of(np.delete(stored.read(), places, axis=1), names)


def say_left_out(column: Column, reason: str, options: Options, *, can_keep: bool = True) -> None:
    keep = f"; --keep-column {shlex.quote(column.name or str(column.number))} keeps it" * can_keep
    options.say(f"Leaving out {column.describe()}, which {reason}{keep}.")


def check_kept(kept: Mapping[int, str], left_out: Collection[int]) -> None:
    """`kept` describes each column that --keep-column names."""
    for column, described in kept.items():
        require(column in left_out, f"--keep-column does not apply to {described}, which is not left out unasked")


def _are_all_pixels(stored: StoredArray, options: Options) -> bool:
    if all(getattr(options, name) is None for name in IMAGE_OPTIONS):
        return _look_like_pixels(stored)
    width = stored.shape[1]
    return bool(squares(width) or options.camera or (options.size and width % math.prod(options.size) == 0))


def in_order(pixels: Bytes, names: tuple[str, ...]) -> Bytes:
    """Columns called pixel0, pixel1 and so on go by their numbers."""
    if len(names) == pixels.shape[1] and all(map(_NUMBERED_PIXEL.fullmatch, names)):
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
