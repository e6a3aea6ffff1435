"""NumPy's `.npy` files, in a folder or in an `.npz`. Unlike `np.load`, this allocates only for bytes that are there."""

import weakref
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO

from numpy.lib import format as npy

from ..errors import ClausewrightError, naming, require
from .archives import open_archive
from .files import File, Folder
from .labels import ClassNames, as_class_names, listed
from .roles import Role
from .stored import Array, Header, StoredArray, StoredDataset, StoredSplit, stored_array

_Pair = tuple[str, str]
_USUAL: dict[Role, list[_Pair]] = {
    "test": [("x_test", "y_test"), ("test_images", "test_labels")],
    "train": [("x_train", "y_train"), ("train_images", "train_labels"), ("images", "labels"), ("x", "y")],
    "validation": [],
}
"""Either name of such a pair is taken to need the other."""

_WORDS = [(x, y) for x in ("x", "images", "data", "features", "frames") for y in ("y", "labels", "target", "targets")]
_AFFIXES: dict[Role, tuple[str, ...]] = {
    "train": ("{}_train", "train_{}", "{}"),
    "validation": ("{}_val", "val_{}", "{}_valid", "valid_{}", "{}_validation", "validation_{}"),
    "test": ("{}_test", "test_{}"),
}
_OTHER = {
    role: [(form.format(x), form.format(y)) for form in forms for x, y in _WORDS] for role, forms in _AFFIXES.items()
}


NEEDS_LABELS = "it needs its labels beside it; name the two images.npy and labels.npy, or x_train.npy and y_train.npy"


def npy_array(file: File, name: str) -> StoredArray:
    return stored_array(file, name, _read_header)


def _read_header(stream: IO[bytes]) -> Header:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, fortran_order, dtype = read_header(stream)
    except (SyntaxError, TokenError, TypeError, IndexError) as error:
        raise ClausewrightError("its header is damaged") from error
    require(
        not dtype.hasobject,
        "it holds pickled Python objects, which could run code; save numbers, or strings with .astype(str)",
    )
    return shape, dtype, fortran_order


def holds_npy(folder: Folder) -> bool:
    names = {name.lower()[:-4] for name, file in folder.files.items() if file.suffix == ".npy"}
    return any(names.issuperset(pair) for pairs in _OTHER.values() for pair in pairs)


def open_npy(folder: Folder, only: str | None = None) -> StoredDataset:
    """With `only`, a file's name, just the split that has that file."""
    found = Arrays(folder).dataset()
    if only is None:
        return found
    splits = {role: split for role, split in found.splits.items() if only.lower()[:-4] in split.name.split()}
    require(splits, NEEDS_LABELS)
    return replace(found, splits=splits)


class Arrays:
    """A folder's `.npy` files. They go by their names in lower case, so that `X_train` is `x_train`."""

    def __init__(self, folder: Folder) -> None:
        files = [file for file in folder.files.values() if file.suffix == ".npy"]
        self.members = {file.name[:-4].lower(): file for file in files}
        names = listed([file.name for file in files])
        require(len(self.members) == len(files), f"two of {names} differ only in case; rename one")

    def read(self, name: str) -> Array:
        return npy_array(self.members[name], name).read()

    def dataset(self) -> StoredDataset:
        splits = {}
        for role in _USUAL:
            if pair := self._pair(role):
                images, labels = pair
                for name in pair:
                    require(name in self.members, f"it lacks {name!r}; {images} and {labels} go together")
                splits[role] = StoredSplit(
                    f"{images} and {labels}", partial(self._content, images), partial(self.read, labels)
                )
        require(
            splits,
            f"it holds {listed(list(self.members)) or 'no arrays'}; name the arrays "
            "x_train, y_train, x_test and y_test, or images and labels, or x and y",
        )
        return StoredDataset(splits, self._names("class_names"))

    def unlabelled(self) -> tuple[str, StoredArray]:
        """The name and content of the test images, else of the other images, else of the only array."""
        pair = self._pair("test") or self._pair("train")
        names = [pair[0]] if pair and pair[0] in self.members else list(self.members)
        require(len(names) == 1, f"it holds {listed(names) or 'no arrays'}; save one array, or call one 'images'")
        return names[0], self._content(names[0])

    def _pair(self, role: Role) -> _Pair | None:
        """The names of the images and the labels for `role`."""
        begun = [pair for pair in _USUAL[role] if self.members.keys() & pair]
        whole = [pair for pair in _OTHER[role] if self.members.keys() >= set(pair)]
        pairs = begun if any(pair in whole for pair in begun) else whole or begun
        found = listed([name for pair in pairs for name in pair if name in self.members])
        require(len(pairs) <= 1, f"{found} name the {role} split in more than one way; keep one pair")
        return pairs[0] if pairs else None

    def _content(self, name: str) -> StoredArray:
        array = npy_array(self.members[name], name)
        return replace(array, column_names=self._names("feature_names") or ()) if len(array.shape) == 2 else array

    def _names(self, name: str) -> ClassNames | None:
        if name not in self.members:
            return None
        names = self.read(name)
        with naming(name):
            return as_class_names(names)


class Archive(Arrays):
    """The arrays of an `.npz` file on disk."""

    def __init__(self, file: Path) -> None:
        closing = ExitStack()
        weakref.finalize(self, closing.close)
        super().__init__(open_archive(File.on_disk(file, file.name), closing))
