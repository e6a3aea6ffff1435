"""Tabular data: turns CSV files and two-dimensional arrays into splits.

It tells rows of readings from flattened images, and leaves out columns that only count rows or tell the time, since
those would leak the labels.
"""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Bytes, Shape, describe_shape
from ..errors import ClausewrightError, naming, require
from ..preparation import Column, TableLayout
from .archives import File, Folder, natural_order, normalise_name
from .csv import (
    PIXEL_NAME,
    TEACHER_COLUMN,
    Columns,
    CsvFile,
    KnownColumns,
    choose_columns,
    column_at,
    find_column,
    indices_of,
    is_csv,
    kept_columns,
    name_words,
)
from .labels import known_spellings, listed, usual_spellings
from .sources import (
    COLUMN_OPTIONS,
    IMAGE_OPTIONS,
    ROLES,
    Array,
    Content,
    LoadOptions,
    Role,
    StoredArray,
    StoredDataset,
    StoredSplit,
    add_split,
    is_plain_role,
    role_of,
    splits_among,
)

_LEAST_ROWS = 10  # fewer may be evenly spaced by chance
_MOST_RESTARTS, _MOST_STRAYS, _MOST_REPEATS = 1 / 7, 0.02, 0.05  # as shares of the rows
_UNIX_TIMES = 1.2e9, 2.2e9  # seconds, from 2008 to 2039
_DATES = 1970_01_01, 2099_12_31
_CLOCK_NAME = re.compile(
    r"\b(millis|micros|timestamp|uptime|epoch|ticks?|elapsed|clock)\b"
    r"|^(t|ts|time|ms|sec|secs|seconds|seq|sequence|counter|frame|sample|idx)( (s|sec|ms|us|ns|no|number|index|id))?$"
    r"|^(year|month|week|day|weekday|hour|minute|second)$"
)
_READING_NAME = re.compile(
    r"\b(temp(erature)?|[vi]?batt?(ery)?|volt(age|s)?|m?v|charge|soc|current|humidity|pressure|level|weight|mass|age"
    r"|distance|position|angle|altitude|depth|speed|rpm|freq(uency)?|hz|wavelength|dose|energy|celsius)\b"
)


def _is_counter(values: Array, name: str = "") -> bool:
    """Whether a column only counts rows or tells the time.

    Rising is not enough: a reading may rise too, and a table may be sorted by one. A counter moves in even steps.
    `name` only settles what the values leave open, as for a temperature that climbs as evenly as a clock.
    """
    if len(values) < _LEAST_ROWS or values.dtype.kind == "b":
        return False
    values, words = values.astype(np.float64), name_words(name)
    steps = np.diff(values)
    if not steps.any() or not np.isfinite(values).all():
        return False
    if (steps == 1).all():
        return True
    is_clock = bool(_CLOCK_NAME.search(words))
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        steps = -steps
    is_whole = np.array_equal(values, values.round())
    if _READING_NAME.search(words) and not is_clock:  # no sensor gains the same whole number in every row
        return is_whole and bool(steps.all()) and _only_advance(steps) and _are_ticks(steps)
    if _are_unix_times(values) or (is_whole and _are_dates(values)):
        return True
    if _only_advance(steps) and (is_clock or _are_ticks(steps)):
        return True
    # The rows may have been shuffled since they were numbered.
    return len(np.unique(top := values[:1000])) == len(top) and _are_even(np.diff(np.sort(values)))


def _are_unix_times(values: Array) -> bool:
    low, high = values.min(), values.max()
    return any(_UNIX_TIMES[0] * unit <= low and high <= _UNIX_TIMES[1] * unit for unit in (1, 1e3, 1e6, 1e9))


def _are_dates(values: Array) -> bool:
    """Such as 20240131."""
    if not _DATES[0] <= values.min() <= values.max() <= _DATES[1]:
        return False
    months, days = values // 100 % 100, values % 100
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _only_advance(steps: Array) -> bool:
    """But for restarts, which go back by many steps at once, and for a few rows that are out of order."""
    back = -steps[steps < 0]
    strays = np.count_nonzero(back < 4 * np.median(steps[steps > 0]))
    return bool(len(back) <= _MOST_RESTARTS * len(steps) and strays <= _MOST_STRAYS * len(steps))


def _are_ticks(steps: Array) -> bool:
    moves = np.flatnonzero(steps)
    forward = steps[steps > 0]
    if len(moves) >= (1 - _MOST_REPEATS) * len(steps):
        return _are_even(forward)
    # A coarse clock stamps about as many rows at each tick. The counts of a sorted reading's values vary by chance.
    tick, rows = np.median(forward), np.diff(moves)
    if len(rows) < (3 if tick == 1 else 20) or np.mean(np.abs(forward - tick) <= 0.1 * tick) < 0.85:
        return False
    usual = np.median(rows)
    deviations = np.sort(np.abs(rows - usual))[: len(rows) - len(rows) // 10]
    return bool(np.mean(deviations**2) <= (0.25 if len(rows) >= 20 else 0.05) * usual)


def _are_even(steps: Array) -> bool:
    """Whether they are one size throughout, apart from jitter, gaps and dropped samples."""
    if not len(steps) or np.mean(steps == 0) > _MOST_REPEATS:
        return False
    enough = max(0.7, 1 - len(steps) / 100)
    least, usual = np.quantile(steps, [0.2, 0.5], method="lower")
    if not least:
        return False
    periods = steps / least
    if len(steps) >= 30 and np.mean((np.abs(periods - periods.round()) <= 0.1) & (periods < 4.5)) >= 0.9:
        ordinary = np.abs(periods - 1) <= 0.1  # the others skip dropped samples
    else:
        ordinary = np.abs(steps - usual) <= 0.5 * usual
        if ordinary.mean() < enough:
            return False
    # A clock keeps its rate, while warming and discharging slow down.
    third = len(steps) // 3
    first, last = steps[:third][ordinary[:third]], steps[-third:][ordinary[-third:]]
    if not len(first) or not len(last):
        return False
    jitter = np.abs(np.diff(steps[ordinary])).mean() / np.sqrt(min(len(first), len(last)))
    return bool(abs(first.mean() - last.mean()) <= 0.02 * usual + 4 * jitter)


# Rows of numbers, which may be readings or pixels


_LEAST_SIDE, _LEAST_FLOAT_SIDE = 8, 16  # of rows that are taken for square images
_NUMBERED_PIXEL = re.compile(r"(?i)(px|pix|pixel)\W?_?\d+")
_COUNTS = "only counts rows or tells the time"


def are_readings(stored: StoredArray, options: LoadOptions) -> bool:
    if options.table or any(getattr(options, name) is not None for name in IMAGE_OPTIONS):
        return bool(options.table)
    if _look_like_pixels(stored):
        options.say(
            f"Taking each row for {describe_shape(square_shapes(stored.shape[1])[0])} pixels; else give --table."
        )
        return False
    options.say(f"Taking each row for {stored.shape[1]:,} readings; if they are pixels, give their --size.")
    return True


def _counters_in(stored: StoredArray, options: LoadOptions) -> list[int]:
    """The columns that only count rows or tell the time. No pixel is one."""
    table, width = stored.read(), stored.shape[1]
    if table.dtype.kind not in "iuf" or (not options.table and _are_all_pixels(stored, options)):
        return []
    names = stored.column_names if len(stored.column_names) == width else ("",) * width
    return [
        column
        for column, name in enumerate(names)
        if (options.table or not _NUMBERED_PIXEL.fullmatch(name)) and _is_counter(table[:, column], name)
    ]


def layout_of_array(stored: StoredArray, options: LoadOptions) -> TableLayout:
    """Leaves out the counters of an array of readings."""
    names, width = stored.column_names, stored.shape[1]
    require(len(names) in (0, width), f"there are {len(names)} names for {width} features")
    kept = {find_column(names, width, name) for name in options.keep_columns or ()}
    counters = _counters_in(stored, replace(options, table=True))
    _check_kept({at: column_at(names, at).describe() for at in kept}, counters)
    left_out = tuple(column_at(names, at) for at in counters if at not in kept)
    require(len(left_out) < width, f"each column {_COUNTS}; give --keep-column")
    for each in left_out:
        _say_left_out(each, _COUNTS, options)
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


def _say_left_out(column: Column, reason: str, options: LoadOptions, *, can_keep: bool = True) -> None:
    keep = f"; --keep-column {shlex.quote(column.name or str(column.number))} keeps it" * can_keep
    options.say(f"Leaving out {column.describe()}, which {reason}{keep}.")


def _check_kept(kept: Mapping[int, str], left_out: Collection[int]) -> None:
    """`kept` describes each column that --keep-column names."""
    for column, described in kept.items():
        require(column in left_out, f"--keep-column does not apply to {described}, which is not left out unasked")


def _are_all_pixels(stored: StoredArray, options: LoadOptions) -> bool:
    if all(getattr(options, name) is None for name in IMAGE_OPTIONS):
        return _look_like_pixels(stored)
    width = stored.shape[1]
    return bool(square_shapes(width) or options.camera or (options.size and width % math.prod(options.size) == 0))


def in_pixel_order(pixels: Bytes, names: tuple[str, ...]) -> Bytes:
    """Columns called pixel0, pixel1 and so on go by their numbers."""
    if len(names) == pixels.shape[1] and all(map(_NUMBERED_PIXEL.fullmatch, names)):
        return pixels if (ordered := natural_order(names)) == list(names) else pixels[:, indices_of(ordered, names)]
    return pixels


def square_shapes(length: int) -> list[Shape]:
    """The square grey or colour image that has `length` values, if there is one."""
    sides = {channels: math.isqrt(length // channels) for channels in (1, 3)}
    return [(side, side, channels) for channels, side in sides.items() if side * side * channels == length]


def _look_like_pixels(stored: StoredArray) -> bool:
    names, shapes, rows = stored.column_names, square_shapes(stored.shape[1]), stored.read()
    if not shapes or not all(map(PIXEL_NAME.fullmatch, names)) or rows.dtype.kind not in "biuf":
        return False
    if names and names[0].lower().startswith(("px", "pix")):
        return True
    low, high = rows.min(), rows.max()
    if rows.dtype.kind == "f" and not np.array_equal(rows, rows.round()):
        return shapes[0][0] >= _LEAST_FLOAT_SIDE and 0 <= low <= high <= 1
    return shapes[0][0] >= _LEAST_SIDE and 0 <= low <= high <= 255


# CSV files of labels, with the paths of pictures, with pixels or with readings


_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?(e[-+]0[0-9])?", re.IGNORECASE)
_MISSING = re.compile(r"nan|-?inf|#?n/a|#[a-z/0]+[!?]|na|null|\?|-", re.IGNORECASE)


class CsvOpener:
    """Opens a data set's CSV files. The first that has labels settles the columns of the others."""

    def __init__(self, options: LoadOptions) -> None:
        self._options = options
        self._first: _CsvTable | None = None

    def open(self, folder: Folder, files: list[File]) -> StoredDataset:
        """One file, or one for each split."""
        by_role = [file for role in ROLES for file in files if role_of(file.name) == role]
        names = listed([file.name for file in files])
        require(by_role or len(files) == 1, f"it holds more than one CSV file ({names}); give the one to use")
        splits: dict[Role, StoredSplit] = {}
        for file in by_role or files:
            with naming(file.name):
                listing = _CsvTable(file, folder, self._options, self._first)
                if listing.columns.label is None:
                    self._options.say(f"Leaving out {file.name}, which has no labels.")
                    continue
                self._first = self._first or listing
                own = role_of(file.name) if len(by_role) > 1 or _is_named_as_split(file, folder) else None
                for role, rows in listing.rows_by_role(own or "train").items():
                    add_split(splits, role, listing.split(rows))
        return StoredDataset(splits)


def unlabelled_csv(file: File, folder: Folder, options: LoadOptions) -> Content:
    return _CsvTable(file, folder, options, labelled=False).content(slice(None))


def _is_named_as_split(file: File, folder: Folder) -> bool:
    """`test.csv` is, and `mnist_test.csv` beside `mnist_train.csv`. By itself, `sensor_test.csv` is only a name."""
    if not role_of(file.name) or is_plain_role(file.name.partition(".")[0]):
        return True
    return file.name in splits_among(name for name, other in folder.files.items() if is_csv(other))


class _CsvTable:
    """A CSV file whose columns are chosen. It gives the labels, groups and content of any of its rows."""

    def __init__(
        self,
        file: File,
        folder: Folder,
        options: LoadOptions,
        first: "_CsvTable | None" = None,
        *,
        labelled: bool = True,
    ) -> None:
        """A later file has the columns of the `first`, but may lack the labels and what was left out."""
        self._file, self._folder, self._csv = file, folder, CsvFile(file)
        self._options, self._known = options, KnownColumns.of(options)
        require(
            not (labelled and {TEACHER_COLUMN, "original_label"} <= set(self._csv.names)),
            "it holds a teacher's labels, which may not be scored; give your own data, and this file as --labels",
        )
        if self._csv.encoding == "cp1252":
            options.say(f"Reading {file.name} as Windows-1252, since it is not UTF-8.")
        if first:
            classes = self._known.class_names if self._known else np.unique(first.labels(slice(None))).tolist()
            self._known = KnownColumns(first.layout, first._value_names, classes)
            options, labelled = replace(options, **dict.fromkeys(COLUMN_OPTIONS)), False
        self.columns: Columns = choose_columns(self._csv, options, self._known, labelled=labelled)
        indices_of(self._value_names, self._value_names)  # refuses a name that is there twice
        if self._known:
            options.refuse(["keep_columns"], "the model decides which columns it takes")
        else:
            self._leave_out_counters()
            self._say_choices()

    def _leave_out_counters(self) -> None:
        csv, columns = self._csv, self.columns
        kept, counters = kept_columns(csv, self._options), []
        if columns.values:
            found = _counters_in(StoredArray.of(self._numbers, self._value_names), self._options)
            counters = [columns.values[place] for place in found]
        reasons = dict.fromkeys(counters, _COUNTS) | columns.reasons
        _check_kept({column: csv.describe(column) for column in kept}, reasons if columns.values else ())
        reasons = {column: reason for column, reason in reasons.items() if column not in kept}
        places = [place for place, column in enumerate(columns.values) if column not in reasons]
        if len(places) < len(columns.values):
            require(places, f"{csv.describe(columns.values[0])} {_COUNTS}, and there is no other; give --keep-column")
            self._numbers = self._numbers.take(places, axis=1)
        self.columns = columns._replace(values=[columns.values[place] for place in places], reasons=reasons)

    def _say_choices(self) -> None:
        csv, group = self._csv, self.columns.group
        if group is not None and self._options.group_column is None:
            self._options.say(
                f"Keeping rows with the same {csv.names[group]!r} together, and not learning from that column; "
                "--group-column chooses another, and --ignore-column none."
            )
        for at, reason in sorted(self.columns.reasons.items()):
            if at != group and self.columns.values:
                _say_left_out(column_at(csv.names, at), reason, self._options, can_keep=csv.holds_numbers(at))

    @cached_property
    def layout(self) -> TableLayout:
        return self.columns.layout(self._csv)

    @property
    def _value_names(self) -> tuple[str, ...]:
        return tuple(self._csv.names[column] for column in self.columns.values) if self._csv.names else ()

    def rows_by_role(self, own: Role) -> dict[Role, Array | slice]:
        if self.columns.role is None:
            return {own: slice(None)}
        words, inverse = np.unique(self._csv.texts(self.columns.role), return_inverse=True)
        odd = [word for word in words.tolist() if not role_of(word)]
        require(not odd, f"{self._csv.describe(self.columns.role)} has {listed(odd)}; use train, val or test")
        roles = np.array(list(map(role_of, words.tolist())))[inverse]
        return {role: np.flatnonzero(roles == role) for role in ROLES if role in roles}

    def split(self, rows: Array | slice) -> StoredSplit:
        content, labels = partial(self.content, rows), partial(self.labels, rows)
        groups, sources = partial(self.groups, rows), partial(self.sources, rows)
        return StoredSplit(self._file.name, content, labels, groups, sources, self.layout)

    def labels(self, rows: Array | slice) -> Array:
        with naming(self._file.name):
            return self._labels[rows]

    @cached_property
    def _labels(self) -> Array:
        assert self.columns.label is not None
        cells = self._csv.texts(self.columns.label)
        words, inverse, counts = np.unique(cells, return_inverse=True, return_counts=True)
        names, classes = _class_names(words.tolist()), self._known.class_names if self._known else ()
        totals = Counter[str]()
        for name, count in zip(names, counts.tolist(), strict=True):
            totals[normalise_name(name)] += count
        spellings = known_spellings(list(totals), classes)
        spellings |= usual_spellings({name: totals[name] for name in totals if name not in (*spellings, *classes)})
        for stray, usual in spellings.items():
            self._options.say(f"Taking the label {stray!r} for {usual!r}, in {totals[stray]:,} of the rows.")
        return np.array([spellings.get(normalise_name(name), name) for name in names])[inverse]

    def groups(self, rows: Array | slice) -> Array | None:
        return None if self.columns.group is None else np.array(self._csv.cells(self.columns.group))[rows]

    def sources(self, rows: Array | slice) -> Array:
        path = self._file.path
        return np.array([f"{path}:{line}" for line in self._csv.lines()], object)[rows]

    def content(self, rows: Array | slice) -> Content:
        with naming(self._file.name):
            if self.columns.paths is None:
                return StoredArray.of(self._numbers[rows], self._value_names)
            return [self._find(path) for path in np.array(self._csv.texts(self.columns.paths), object)[rows]]

    @cached_property
    def _numbers(self) -> Array:
        return self._csv.numbers(self.columns.values)

    def _find(self, written: str) -> File:
        """Beside the CSV file, or else the one picture below it whose path ends the same way."""
        path = written.replace("\\", "/")
        if file := self._folder.locate(path):
            return replace(file, path=path)
        path = "/" + normalise_name(path).removeprefix("./")
        found = [
            file
            for ending, file in self._below[path.rpartition("/")[2]]
            if ending.endswith(path) or path.endswith(ending)
        ]
        if len(found) > 1:
            role = role_of(self._file.name) or "train"
            found = [file for file in found if role in map(role_of, file.path.split("/")[:-1])] or found
        if not found:
            raise ClausewrightError(f"there is no picture {written!r}; give paths from the CSV file's folder")
        if len(found) > 1:
            raise ClausewrightError(
                f"{written!r} could be {listed([file.path for file in found])}; give its folder too"
            )
        return found[0]

    @cached_property
    def _below(self) -> dict[str, list[tuple[str, File]]]:
        """By name, with and without the extension: each picture's path from the CSV file's folder."""
        found = defaultdict(list)
        for file in self._folder.walk():
            if file.is_image:
                path = "/" + file.path.removeprefix(self._folder.prefix)
                for ending in (path, path.rpartition(".")[0]):
                    found[ending.rpartition("/")[2]].append((ending, file))
        return found


def _class_names(words: list[str]) -> list[str]:
    """Spreadsheets and `np.savetxt` write the class 3 as 3.0, and a missing class as a word."""
    others = [word for word in words if not _NUMBER.fullmatch(word)]
    missing = [word for word in others if _MISSING.fullmatch(word)]
    if missing == others or not {"na", "?", "-", "null"} >= set(map(str.lower, missing)):  # those could be names
        require(not missing, f"the label {listed(missing[:1])} is no class; fill it in, or remove its rows")
    if others:
        return words
    fractions = [word for word in words if not float(word).is_integer()]
    require(not fractions, f"the label {listed(fractions[:1])} is no class; use whole numbers or names")
    return [word if word.isdecimal() else str(int(float(word))) for word in words]
