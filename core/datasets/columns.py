"""Decides what each column of a CSV file is."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..capture import Readings
from ..errors import ClausewrightError, require
from .labels import listed
from .options import Options
from .roles import role_of
from .sheets import LABEL_NAMES, PATH_NAMES, PIXEL_NAME, Sheet, is_image_path, name_key

_BOOKKEEPING = ("", "unnamed: 0", "id", "index", "row", "time", "timestamp", "date", "datetime")
_MOST_GUESSED_CLASSES = 100


class Columns(NamedTuple):
    label: int | None
    role: int | None
    """Of the words train, val and test."""
    paths: int | None
    values: list[int]
    """Of pixels or readings, if there are no paths."""


def path_column(sheet: Sheet) -> int | None:
    found = (column for column, cells in enumerate(sheet.sample) if is_image_path(cells[0]) or is_image_path(cells[-1]))
    return next(found, None)


def choose_columns(sheet: Sheet, options: Options, features: Sequence[str] = (), *, labelled: bool = True) -> Columns:
    """`features` are the names of the values, if a model or the training file has settled them."""
    capture = options.like.capture if options.like else None
    features = capture.names if isinstance(capture, Readings) and capture.names else features
    keys = list(map(name_key, sheet.names)) or [""] * sheet.width
    values = indices_of(features, sheet.names) if features and sheet.names else []
    label = None if options.label_column is None else find_column(sheet, options.label_column)
    taken = {label, *values, *(find_column(sheet, name) for name in options.ignore_columns or ())}
    free = [column for column, cells in enumerate(sheet.sample) if column not in taken and (keys[column] or any(cells))]
    paths = path_column(sheet)
    role = next((column for column in free if _holds_roles(sheet.sample[column], keys[column])), None)
    free = [column for column in free if column not in (paths, role)]
    if paths is None and not values and len(free) + (label is not None) == 2:
        paths = next((column for column in free if keys[column] in PATH_NAMES), None)  # names without extensions
    unused = [column for column in free if sheet.names and keys[column] in _BOOKKEEPING and column != paths]
    free = [column for column in free if column not in (paths, *unused)]
    if label is None:
        label = _named_label(sheet, free, keys, options)
    if label is None and (labelled or (not values and len(free) - 1 == _value_count(options))):
        label = _guessed_label(sheet, free, keys, is_rest=paths is not None or bool(values))
        options.say(f"Taking the labels from {sheet.describe(label)}; --label-column chooses another.")
    if paths is None and not values:
        values = _without_extras(sheet, [column for column in free if column != label], options)
        require(values, "it has no column of picture paths, and none of numbers")
        if named := [sheet.names[column] for column in unused if keys[column]]:
            options.say(f"Leaving out the column {listed(named)}; rename it if it is a reading.")
    return Columns(label, role, paths, values)


def indices_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each of `wanted` is among `names`."""
    key = str if set(wanted) <= set(names) else name_key
    places = {key(name): index for index, name in enumerate(names)}
    missing = [name for name in wanted if key(name) not in places]
    require(not missing, f"it lacks the column {listed(missing)}; it has {listed(names)}")
    firsts = {key(name): index for index, name in reversed(list(enumerate(names)))}
    repeated = [name for name in wanted if places[key(name)] != firsts[key(name)]]
    require(not repeated, f"two columns are called {listed(repeated[:1])}; rename one")
    return [places[key(name)] for name in wanted]


def find_column(sheet: Sheet, name: str) -> int:
    """By its name, or else by its number from 1."""
    if name not in sheet.names and re.fullmatch("[0-9]{1,9}", name) and 1 <= int(name) <= sheet.width:
        return int(name) - 1
    require(sheet.names, f"it has no header, so give {name!r} as a number from 1 to {sheet.width}")
    return indices_of([name], sheet.names)[0]


def _holds_roles(cells: Sequence[str], key: str) -> bool:
    words = set(cells)
    return key not in LABEL_NAMES and len(words) <= 6 and all(map(role_of, words))


def _value_count(options: Options) -> int | None:
    if options.like is None:
        return None
    height, width, channels = options.like.image_shape
    return options.like.capture.features if isinstance(options.like.capture, Readings) else height * width * channels


def _without_extras(sheet: Sheet, columns: list[int], options: Options) -> list[int]:
    """A model of images keeps no names of columns, so it finds its pixels among others by the form of their names."""
    if not options.like or not sheet.names or isinstance(options.like.capture, Readings):
        return columns
    counts = [math.prod(shape) for shape in (options.like.image_shape, options.like.preparation.resized_from) if shape]
    pixels = [column for column in columns if PIXEL_NAME.fullmatch(sheet.names[column])]
    return pixels if len(columns) not in counts and len(pixels) in counts else columns


def _named_label(sheet: Sheet, free: list[int], keys: list[str], options: Options) -> int | None:
    if options.like and len(free) != _value_count(options):
        classes = set(options.like.class_names)
        fitting = [column for column in free if set(map(str.strip, sheet.sample[column])) <= classes]
        if len(fitting) == 1 and not any(keys[column] in LABEL_NAMES for column in free if column not in fitting):
            return fitting[0]
    named = sorted(
        (column for column in free if keys[column] in LABEL_NAMES), key=lambda at: LABEL_NAMES.index(keys[at])
    )
    if len(named) > 1 and path_column(sheet) is None and not options.like:  # the other would give the answer away
        raise ClausewrightError(
            f"{sheet.describe(named[0])} and {sheet.describe(named[1])} could each be the labels; "
            "choose with --label-column, and --ignore-column"
        )
    return named[0] if named else None


def _guessed_label(sheet: Sheet, free: list[int], keys: list[str], *, is_rest: bool) -> int:
    """The only column left, else `y` where it is no axis, else the only text, else the only end that has few values."""

    def has_few_values(column: int) -> bool:
        values = sheet.texts(column)
        distinct = set(values)
        are_whole = all(re.fullmatch(r"-?\d+(\.0*(e\+00)?)?", value) for value in distinct)
        return are_whole and 2 <= len(distinct) <= min(_MOST_GUESSED_CLASSES, len(values) // 2)

    found = (
        (free if is_rest and len(free) == 1 else [])
        or [column for column in free if not sheet.holds_numbers(column)]
        or [column for column in free if keys[column] == "y" and "z" not in keys]
        or list(filter(has_few_values, {*free[:1], *free[-1:]}))
    )
    require(len(found) == 1, "it is not clear which column has the labels; call it 'label', or give --label-column")
    return found[0]
