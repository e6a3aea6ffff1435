"""CSV files of labels, with the paths of pictures, with pixels or with readings."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..errors import ClausewrightError, naming, require
from ..table_layout import Column, TableLayout
from .columns import Columns, Known, choose_columns, indices_of, kept_columns
from .files import File, Folder, composed
from .labels import known_spellings, listed, usual_spellings
from .options import COLUMN_OPTIONS, Options
from .roles import ROLES, Role, is_plain_role, role_of, splits_among
from .rows import COUNTS, check_kept, counters_in, say_left_out
from .sheets import Sheet, is_sheet
from .stored import Array, Content, StoredArray, StoredDataset, StoredSplit, add_split
from .suffixes import IMAGE_SUFFIXES

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?(e[-+]0[0-9])?", re.IGNORECASE)
_MISSING = re.compile(r"nan|-?inf|#?n/a|#[a-z/0]+[!?]|na|null|\?|-", re.IGNORECASE)


class SheetOpener:
    """Opens a data set's CSV files. The first that has labels settles the columns of the others."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._first: _Listing | None = None

    def open(self, folder: Folder, files: list[File]) -> StoredDataset:
        """One file, or one for each split."""
        by_role = [file for role in ROLES for file in files if role_of(file.name) == role]
        names = listed([file.name for file in files])
        require(by_role or len(files) == 1, f"it holds more than one CSV file ({names}); give the one to use")
        splits: dict[Role, StoredSplit] = {}
        for file in by_role or files:
            with naming(file.name):
                listing = _Listing(file, folder, self._options, self._first)
                if listing.columns.label is None:
                    self._options.say(f"Leaving out {file.name}, which has no labels.")
                    continue
                self._first = self._first or listing
                own = role_of(file.name) if len(by_role) > 1 or _is_named_as_split(file, folder) else None
                for role, rows in listing.rows_by_role(own or "train").items():
                    add_split(splits, role, listing.split(rows))
        return StoredDataset(splits)


def unlabelled_sheet(file: File, folder: Folder, options: Options) -> Content:
    return _Listing(file, folder, options, labelled=False).content(slice(None))


def _is_named_as_split(file: File, folder: Folder) -> bool:
    """`test.csv` is, and `mnist_test.csv` beside `mnist_train.csv`. By itself, `sensor_test.csv` is only a name."""
    if not role_of(file.name) or is_plain_role(file.name.partition(".")[0]):
        return True
    return file.name in splits_among(name for name, other in folder.files.items() if is_sheet(other))


class _Listing:
    def __init__(
        self, file: File, folder: Folder, options: Options, first: "_Listing | None" = None, *, labelled: bool = True
    ) -> None:
        """A later file has the columns of the `first`, but may lack the labels and what was left out."""
        self._file, self._folder, self._sheet = file, folder, Sheet(file)
        self._options, self._known = options, Known.of(options)
        if self._sheet.encoding == "cp1252":
            options.say(f"Reading {file.name} as Windows-1252, since it is not UTF-8.")
        if first:
            classes = self._known.class_names if self._known else np.unique(first.labels(slice(None))).tolist()
            self._known = Known(first.layout, first._value_names, classes)
            options, labelled = replace(options, **dict.fromkeys(COLUMN_OPTIONS)), False
        self.columns: Columns = choose_columns(self._sheet, options, self._known, labelled=labelled)
        indices_of(self._value_names, self._value_names)  # refuses a name that is there twice
        if self._known:
            options.refuse(["keep_columns"], "the model decides which columns it takes")
        else:
            self._leave_out_counters()
            self._say_choices()

    def _leave_out_counters(self) -> None:
        sheet, columns = self._sheet, self.columns
        kept, counters = kept_columns(sheet, self._options), []
        if columns.values:
            found = counters_in(StoredArray.of(self._numbers, self._value_names), self._options)
            counters = [columns.values[place] for place in found]
        reasons = dict.fromkeys(counters, COUNTS) | columns.reasons
        check_kept({column: sheet.describe(column) for column in kept}, reasons if columns.values else ())
        reasons = {column: reason for column, reason in reasons.items() if column not in kept}
        places = [place for place, column in enumerate(columns.values) if column not in reasons]
        if len(places) < len(columns.values):
            require(places, f"{sheet.describe(columns.values[0])} {COUNTS}, and there is no other; give --keep-column")
            self._numbers = self._numbers.take(places, axis=1)
        self.columns = columns._replace(values=[columns.values[place] for place in places], reasons=reasons)

    def _say_choices(self) -> None:
        sheet, group = self._sheet, self.columns.group
        if group is not None and self._options.group_column is None:
            self._options.say(
                f"Keeping rows with the same {sheet.names[group]!r} together, and not learning from that column; "
                "--group-column chooses another, and --ignore-column none."
            )
        for at, reason in sorted(self.columns.reasons.items()):
            column = Column(at + 1, sheet.names[at] if sheet.names else "")
            if at != group and self.columns.values:
                say_left_out(column, reason, self._options, can_keep=sheet.holds_numbers(at))

    @cached_property
    def layout(self) -> TableLayout:
        return self.columns.layout(self._sheet)

    @property
    def _value_names(self) -> tuple[str, ...]:
        return tuple(self._sheet.names[column] for column in self.columns.values) if self._sheet.names else ()

    def rows_by_role(self, own: Role) -> dict[Role, Array | slice]:
        if self.columns.role is None:
            return {own: slice(None)}
        words, inverse = np.unique(self._sheet.texts(self.columns.role), return_inverse=True)
        odd = [word for word in words.tolist() if not role_of(word)]
        require(not odd, f"{self._sheet.describe(self.columns.role)} has {listed(odd)}; use train, val or test")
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
        cells = self._sheet.texts(self.columns.label)
        words, inverse, counts = np.unique(cells, return_inverse=True, return_counts=True)
        names, classes = _class_names(words.tolist()), self._known.class_names if self._known else ()
        totals = Counter[str]()
        for name, count in zip(names, counts.tolist(), strict=True):
            totals[composed(name)] += count
        spellings = known_spellings(list(totals), classes)
        spellings |= usual_spellings({name: totals[name] for name in totals if name not in (*spellings, *classes)})
        for stray, usual in spellings.items():
            self._options.say(f"Taking the label {stray!r} for {usual!r}, in {totals[stray]:,} of the rows.")
        return np.array([spellings.get(composed(name), name) for name in names])[inverse]

    def groups(self, rows: Array | slice) -> Array | None:
        return None if self.columns.group is None else np.array(self._sheet.cells(self.columns.group))[rows]

    def sources(self, rows: Array | slice) -> Array:
        path = self._file.path
        return np.array([f"{path}:{line}" for line in self._sheet.lines()], object)[rows]

    def content(self, rows: Array | slice) -> Content:
        with naming(self._file.name):
            if self.columns.paths is None:
                return StoredArray.of(self._numbers[rows], self._value_names)
            return [self._find(path) for path in np.array(self._sheet.texts(self.columns.paths), object)[rows]]

    @cached_property
    def _numbers(self) -> Array:
        return self._sheet.numbers(self.columns.values)

    def _find(self, written: str) -> File:
        """Beside the CSV file, or else the one picture below it whose path ends the same way."""
        path = written.replace("\\", "/")
        if file := self._folder.locate(path):
            return replace(file, path=path)
        path = "/" + composed(path).removeprefix("./")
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
            if file.suffix in IMAGE_SUFFIXES:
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
