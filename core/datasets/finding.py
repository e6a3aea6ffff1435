"""Finds which form of data set a path holds."""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import ClausewrightError, naming, require
from .archives import in_memory, is_archive, open_archive
from .cifar import holds_cifar, open_cifar
from .class_folders import chosen_level, has_images, is_recording, may_hold_classes, open_class_folders
from .columns import Known, choose_columns
from .csv_files import SheetOpener
from .files import File, Folder, composed
from .idx import holds_idx, idx_set, open_idx
from .labels import listed
from .numpy_files import NEEDS_LABELS, holds_npy, open_npy
from .options import COLUMN_OPTIONS, Options
from .roles import ROLES, Role, is_plain_role, role_of, splits_among
from .sheets import Sheet, is_sheet
from .stored import StoredDataset, StoredSplit, add_split

_ARRAY_FORMATS = ((holds_cifar, open_cifar), (holds_idx, open_idx), (holds_npy, open_npy))
_EXPECTED = "give a folder for each class, a CSV, .npz or .npy files, IDX files, CIFAR, or a zip or tar of one"
_NO_LABELS = "have no labels; put each class in a folder, or list them in a CSV"
_MOST_ARCHIVES = 4  # since an archive can be made to hold itself


def on_disk(path: Path) -> tuple[File, Folder]:
    """The file at `path`, and the folder that it is in."""
    return File.on_disk(path, composed(path.name)), Folder(path.parent.name, location=path.parent)


class Finder:
    """What it finds can be read until `closing` ends."""

    def __init__(self, options: Options, closing: ExitStack) -> None:
        self._options, self._closing, self._archives, self._has_columns = options, closing, 0, False
        self._classes = set(options.like.class_names if options.like else ())
        self._has_class_folders, self._opener = False, SheetOpener(options)

    def open(self, path: Path) -> StoredDataset:
        require(path.exists(), "there is no such file or folder")
        found = (
            self._folder(Folder(path.resolve().name, location=path)) if path.is_dir() else self._file(*on_disk(path))
        )
        if not self._has_columns:
            used = ["label_column"] if self._has_class_folders and chosen_level(self._options) else []
            used += ["keep_columns"]  # an array may have columns too, which is known once it is read
            self._options.refuse([name for name in COLUMN_OPTIONS if name not in used], "the data is no CSV file")
        return found

    def _file(self, file: File, folder: Folder) -> StoredDataset:
        if is_sheet(file):
            return self._sheets(folder, [file])
        if is_archive(file):
            self._archives += 1
            require(self._archives <= _MOST_ARCHIVES, "it holds archives within archives; unpack it first")
            inside = open_archive(file if folder.location else in_memory(file), self._closing)
            return open_npy(inside) if file.suffix == ".npz" else self._folder(inside)
        if file.suffix == ".npy":
            require(holds_npy(folder), NEEDS_LABELS)
            return open_npy(folder, file.name)
        require(idx_set(file) is not None, f"this kind of file is not a data set; {_EXPECTED}")
        return open_idx(folder, idx_set(file))

    def _folder(self, folder: Folder) -> StoredDataset:
        found = _array_sets([folder]) or _array_sets([inner for inner in folder.folders if not role_of(inner.name)])
        if found:
            names = listed([inner.name for inner, _ in found])
            require(len(found) == 1, f"it holds more than one data set ({names}); give a folder with just one")
            return found[0][1](found[0][0])
        sheets = list(filter(is_sheet, folder.files.values()))
        pictured = list(filter(has_images, folder.folders))
        if (pictured or has_images(folder)) and (listings := list(filter(self._lists_pictures, sheets))):
            return self._sheets(folder, listings)
        splits = [inner for inner in folder.folders if role_of(inner.name) and _may_be_split(inner)]
        if splits and self._are_splits(splits, pictured):
            return self._split_folders(splits, pictured)
        if len(pictured) == 1 and may_hold_classes(pictured[0]) and not self._is_class(pictured[0]):
            return self._folder(pictured[0])
        if pictured:
            return self._class_folders(folder, pictured)
        if sheets:
            return self._sheets(folder, sheets)
        return self._only_entry(folder)

    def _is_class(self, folder: Folder) -> bool:
        """Whether the only folder of a split or a data set is a known class, as against a wrapper."""
        return folder.name in self._classes and not any(inner.name in self._classes for inner in folder.folders)

    def _are_splits(self, splits: list[Folder], pictured: list[Folder]) -> bool:
        """As against classes such as `test_positive/clip1` or `train/clip1`, or sessions such as `test1/cat`."""
        names = {inner.name for inner in pictured}
        if len(names) < 2 or not all(inner in pictured for inner in splits):
            return True
        if any(inner.name in splits_among(names) for inner in splits):
            return True
        below = {each.name for inner in splits for each in inner.folders if not is_recording(each.name)}
        if below <= names or names <= self._classes:
            return False
        roles = {role_of(name) for name in names} - {None}
        if any(is_plain_role(inner.name) for inner in splits):
            return len(roles) > 1 or not chosen_level(self._options)
        return len(roles) > 1 and len(below) < sum(len(inner.folders) for inner in splits)

    def _class_folders(self, folder: Folder, pictured: list[Folder]) -> StoredDataset:
        names = {inner.name for inner in pictured}
        require(
            role_of(folder.name) or not (splits_among(names) == names or all(map(is_plain_role, names))),
            f"the pictures in {pictured[0].prefix} {_NO_LABELS}",
        )
        found = open_class_folders(folder, self._options, self._classes)
        self._has_class_folders = True
        self._classes = self._classes or {str(name) for split in found.splits.values() for name in set(split.labels())}
        return found

    def _only_entry(self, folder: Folder) -> StoredDataset:
        require(not has_images(folder), f"its pictures {_NO_LABELS}")
        archives = list(filter(is_archive, folder.files.values()))
        if not archives:
            require(len(folder.folders) == 1, f"there is no data set in this folder; {_EXPECTED}")
            return self._folder(folder.folders[0])
        names = listed([file.name for file in archives])
        require(
            len(archives) == 1 or all(role_of(file.name) for file in archives),
            f"it holds more than one data set ({names}); give one of them",
        )
        parts = []
        for file in sorted(archives, key=lambda file: role_of(file.name) != "train"):
            with naming(file.name):
                parts.append((role_of(file.name) or "train", self._file(file, folder)))
        return _joined(parts)

    def _sheets(self, folder: Folder, files: list[File]) -> StoredDataset:
        self._has_columns = True
        return self._opener.open(folder, files)

    def _lists_pictures(self, file: File) -> bool:
        """Whether it gives pictures their labels. Beside class folders, another CSV file is only a note."""
        try:
            sheet, given = Sheet(file), Options(label_column=self._options.label_column)
            columns = choose_columns(sheet, given, Known.of(self._options), labelled=False)
        except ClausewrightError:  # a damaged list of pictures is not passed over, but named when it is opened
            with naming(file.name):
                return bool(re.search(rb"(?i)\.(png|jpe?g|bmp|tiff?|webp)", file.read()))
        return columns.paths is not None and (columns.label is not None or sheet.width == 2)

    def _split_folders(self, splits: list[Folder], pictured: list[Folder]) -> StoredDataset:
        others = [inner.name for inner in pictured if inner not in splits]
        require(
            len(splits) > 1 or not others or any(map(role_of, others)),
            f"{splits[0].prefix} could be a split, or a class like {listed(others, 3)}; "
            "give that folder if it is a split, or --label-column 1 if it is a class",
        )
        if others:
            self._options.say(f"Leaving out {listed(others)}, which is no split with a folder for each class.")
        # The training split comes first, since its classes show which folders of the others are classes.
        return _joined([(role, self._folder(each)) for role in ROLES for each in splits if role_of(each.name) == role])


def _may_be_split(folder: Folder) -> bool:
    """As against a class called train, pictures without labels, or an empty folder."""
    return any(folder.walk()) and (may_hold_classes(folder) or holds_cifar(folder))


def _array_sets(folders: list[Folder]) -> list[tuple[Folder, Callable[[Folder], StoredDataset]]]:
    found: list[tuple[Folder, Callable[[Folder], StoredDataset]]] = []
    for folder in folders:
        with suppress(ClausewrightError):  # an unreadable folder is named later, if it is needed
            found += [(folder, opener) for holds, opener in _ARRAY_FORMATS if holds(folder)]
    return found


def _joined(parts: list[tuple[Role, StoredDataset]]) -> StoredDataset:
    """What is unsplit in each part takes the part's role."""
    splits: dict[Role, StoredSplit] = {}
    for role, part in parts:
        for own, split in part.splits.items():
            add_split(splits, role if len(part.splits) == 1 else own, split)
    names = {part.class_names for _, part in parts}
    require(len(names) == 1, "its splits list different class names; give them one list")
    return StoredDataset(splits, names.pop())
