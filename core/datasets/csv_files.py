"""CSV files of labels, with the paths of pictures, with pixels or with readings."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from ..errors import ClausewrightError, naming, require
from .columns import Columns, choose_columns, indices_of
from .files import File, Folder, composed
from .labels import listed
from .options import Options
from .roles import ROLES, Role, role_of
from .sheets import Sheet, name_key
from .stored import Array, Content, StoredArray, StoredDataset, StoredSplit, add_split
from .suffixes import IMAGE_SUFFIXES

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?(e[-+]0[0-9])?", re.IGNORECASE)
_MISSING = re.compile(r"nan|-?inf|#?n/a|#[a-z/0]+[!?]|na|null|\?|-", re.IGNORECASE)


def open_sheets(folder: Folder, files: list[File], options: Options) -> StoredDataset:
    """One file, or one for each split."""
    by_role = [file for role in ROLES for file in files if role_of(file.name) == role]
    names = listed([file.name for file in files])
    require(by_role or len(files) == 1, f"it holds more than one CSV file ({names}); give the one to use")
    splits: dict[Role, StoredSplit] = {}
    first: _Listing | None = None
    for file in by_role or files:
        with naming(file.name):
            listing = _Listing(file, folder, options, first)
            if listing.columns.label is None:
                options.say(f"Leaving out {file.name}, which has no labels.")
                continue
            first = first or listing
            for role, rows in listing.rows_by_role().items():
                content, labels = partial(listing.content, rows), partial(listing.labels, rows)
                add_split(splits, role, StoredSplit(file.name, content, labels))
    return StoredDataset(splits)


def unlabelled_sheet(file: File, folder: Folder, options: Options) -> Content:
    return _Listing(file, folder, options, labelled=False).content(slice(None))


class _Listing:
    def __init__(
        self, file: File, folder: Folder, options: Options, first: "_Listing | None" = None, *, labelled: bool = True
    ) -> None:
        """A later file has the columns of the `first`, but for the labels, which it may lack."""
        self._file, self._folder, self._sheet = file, folder, Sheet(file)
        features: tuple[str, ...] = ()
        if first and first.columns.label is not None:
            features, label = first._value_names, first.columns.label
            name = first._sheet.names[label] if first._sheet.names and self._sheet.names else None
            has_label = (
                name_key(name) in map(name_key, self._sheet.names) if name else self._sheet.width == first._sheet.width
            )
            options, labelled = replace(options, label_column=(name or str(label + 1)) if has_label else None), False
        self.columns: Columns = choose_columns(self._sheet, options, features, labelled=labelled)
        indices_of(self._value_names, self._value_names)  # refuses a name that is there twice
        self._texts = cache(self._sheet.texts)

    @property
    def _value_names(self) -> tuple[str, ...]:
        return tuple(self._sheet.names[column] for column in self.columns.values) if self._sheet.names else ()

    def rows_by_role(self) -> dict[Role, Array | slice]:
        if self.columns.role is None:
            return {role_of(self._file.name) or "train": slice(None)}
        words, inverse = np.unique(self._texts(self.columns.role), return_inverse=True)
        odd = [word for word in words.tolist() if not role_of(word)]
        require(not odd, f"{self._sheet.describe(self.columns.role)} has {listed(odd)}; use train, val or test")
        roles = np.array(list(map(role_of, words.tolist())))[inverse]
        return {role: np.flatnonzero(roles == role) for role in ROLES if role in roles}

    def labels(self, rows: Array | slice) -> Array:
        assert self.columns.label is not None
        with naming(self._file.name):
            words, inverse = np.unique(self._texts(self.columns.label), return_inverse=True)
            return np.array(_class_names(words.tolist()))[inverse][rows]

    def content(self, rows: Array | slice) -> Content:
        with naming(self._file.name):
            if self.columns.paths is None:
                return StoredArray.of(self._numbers[rows], self._value_names)
            return [self._find(path) for path in np.array(self._texts(self.columns.paths), object)[rows]]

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
