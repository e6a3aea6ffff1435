"""Finds which format a path holds, and builds splits from it."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ..atomic import PathLike
from ..errors import naming, require
from .cifar import holds_cifar, open_cifar
from .dataset import Dataset, Split
from .idx import holds_idx, open_idx
from .labels import as_labels, find_classes, indices_by_name, listed
from .numpy_files import open_npz
from .reading import Role, StoredDataset, StoredSplit
from .unlabelled import read_images

_FOLDER_FORMATS = ((holds_cifar, open_cifar), (holds_idx, open_idx))
_EXPECTED = "give an .npz file, a folder of IDX files, or CIFAR-10's binary (not Python) version"


def load_dataset(path: PathLike, *, like: Any = None, **options: Any) -> Dataset:
    """The labelled images at `path`. Images that are not split go to `train`."""
    with naming(f"cannot read {path}"):
        stored = _open(Path(path))
        splits = _read(stored, stored.splits)
        return Dataset(splits.get("train"), splits.get("test"))


def load_split(path: PathLike, role: Role = "test", *, like: Any = None, console: Any = None) -> Split:
    """The `role` split at `path` where there is one, else the only split. Other images are not read."""
    require(role in ("train", "test"), f"there is no split called {role!r}; use 'train' or 'test'")
    with naming(f"cannot read {path}"):
        stored = _open(Path(path))
        chosen = role if role in stored.splits else next(iter(stored.splits))
        return _read(stored, [chosen])[chosen]


def _open(path: Path) -> StoredDataset:
    require(path.exists(), "there is no such file or folder")
    if not path.is_dir():
        require(path.suffix.lower() == ".npz", f"this kind of file is not a data set; {_EXPECTED}")
        return open_npz(path)
    found = [(path, opener) for holds, opener in _FOLDER_FORMATS if holds(path)] or [
        (folder, opener)
        for folder in sorted(path.iterdir())
        if folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)
        for holds, opener in _FOLDER_FORMATS
        if holds(folder)
    ]
    if not found and any(path.glob("*/**/*.png")):
        return _class_folders(path)
    require(found, f"there is no data set in this folder; {_EXPECTED}")
    names = listed([folder.name for folder, _ in found])
    require(len(found) == 1, f"it holds more than one data set ({names}); give a folder with just one")
    folder, opener = found[0]
    return opener(folder)


def _read(stored: StoredDataset, roles: Collection[Role]) -> dict[Role, Split]:
    names = stored.class_names
    labels = {}
    # Without a list of classes, every split's labels define it, even those of a split that is not wanted.
    for role in stored.splits if names is None else roles:
        values = stored.splits[role].labels()
        with naming(stored.splits[role].name):
            labels[role] = as_labels(values)
    if names is None:
        names = find_classes(list(labels.values()))
        labels = {role: indices_by_name(values, names) for role, values in labels.items()}
    splits = {}
    for role in roles:
        images = stored.splits[role].images()
        with naming(stored.splits[role].name):
            splits[role] = Split.from_arrays(np.ascontiguousarray(images), labels[role], names)
    return splits


def _class_folders(path: Path) -> StoredDataset:
    from PIL import Image

    def split(folder: Path) -> StoredSplit:
        files = sorted(folder.glob("*/*.png"))
        return StoredSplit(
            folder.name,
            lambda: np.array([np.asarray(Image.open(file)) for file in files]),
            lambda: np.array([file.parent.name for file in files]),
        )

    roles: list[Role] = ["train", "test"]
    return StoredDataset({role: split(path / role) for role in roles if (path / role).is_dir()} or {"train": split(path)})


def load_inputs(path: PathLike, model: Any, count: int, *, console: Any = None) -> Any:
    return load_split(path, like=model).images[:count]


def read_inputs(paths: Any, model: Any, *, console: Any = None) -> tuple[Any, list[str]]:
    return read_images(paths, model.image_shape)
