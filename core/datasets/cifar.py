"""CIFAR-10 and CIFAR-100, in their binary and Python layouts. An image is a red, a green and a blue plane."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Bytes
from ..errors import ClausewrightError, naming, require
from ..parallel import batches
from .files import File, Folder
from .labels import ClassNames, as_labels
from .pickles import Call, as_text, read_pickle
from .roles import Role
from .stored import Array, StoredArray, StoredDataset, StoredSplit

_SIDE, _CHANNELS, _PIXELS = 32, 3, 3072
_IN_CACHE = 128  # images, while their channels are interleaved

_Batch = tuple[Array, Bytes]
"""Labels, and a row of pixels for each."""


class _Layout(NamedTuple):
    train: list[str]
    test: str
    names_file: str
    classes: int

    @property
    def is_binary(self) -> bool:
        return self.test.endswith(".bin")


_LAYOUTS = (
    _Layout([f"data_batch_{number}.bin" for number in range(1, 6)], "test_batch.bin", "batches.meta.txt", 10),
    _Layout([f"data_batch_{number}" for number in range(1, 6)], "test_batch", "batches.meta", 10),
    _Layout(["train.bin"], "test.bin", "fine_label_names.txt", 100),
    _Layout(["train"], "test", "meta", 100),
)


def _layout(folder: Folder) -> _Layout | None:
    for layout in _LAYOUTS:
        # CIFAR-100's files have such common names that it is known by its list of classes.
        if folder.files.keys() & {*layout.train, layout.test} and (
            layout.classes == 10 or layout.names_file in folder.files or "cifar" in folder.name.lower()
        ):
            return layout
    return None


def holds_cifar(folder: Folder) -> bool:
    return _layout(folder) is not None


def open_cifar(folder: Folder) -> StoredDataset:
    layout = _layout(folder)
    assert layout
    files: dict[Role, list[str]] = {"train": layout.train, "test": [layout.test]}
    splits = {}
    for role, names in files.items():
        if folder.files.keys() & names:
            read = cache(partial(_read_batches, folder, names, layout))
            splits[role] = StoredSplit(f"{role} split", partial(_images, read), partial(_labels, read))
    file = folder.files.get(layout.names_file)
    return StoredDataset(splits, _class_names(file, layout) if file else tuple(map(str, range(layout.classes))))


def _class_names(file: File, layout: _Layout) -> ClassNames:
    with naming(file.name):
        if layout.is_binary:
            names = tuple(filter(None, map(str.strip, file.read().decode("utf-8-sig").splitlines())))
        else:
            names = tuple(map(as_text, _entry(read_pickle(file.read()), list, "label_names", "fine_label_names")))
        require(
            1 <= len(names) <= layout.classes,
            f"it has {len(names)} lines of text; list only the {layout.classes} class names, one a line",
        )
        return names


def _read_batches(folder: Folder, names: list[str], layout: _Layout) -> list[_Batch]:
    found = []
    for name in names:
        with naming(name):
            require(name in folder.files, "there is no such file")
            content = folder.files[name].read()
            found.append(_binary_batch(content, layout) if layout.is_binary else _python_batch(content))
    return found


def _binary_batch(content: bytes, layout: _Layout) -> _Batch:
    size = _PIXELS + (1 if layout.classes == 10 else 2)  # CIFAR-100 has a coarse label before the fine one
    require(
        content and len(content) % size == 0,
        f"its {len(content):,} bytes are not one or more {size:,}-byte records; it is cut short or damaged",
    )
    records = np.frombuffer(content, np.uint8).reshape(-1, size)
    return records[:, -_PIXELS - 1], records[:, -_PIXELS:]


def _python_batch(content: bytes) -> _Batch:
    batch = read_pickle(content)
    labels, data = _entry(batch, list, "labels", "fine_labels"), _entry(batch, Call, "data")
    require(all(isinstance(label, int) for label in labels), "its labels are not a list of whole numbers")
    match data:  # as NumPy pickles an array: up to protocol 4, and from protocol 5
        case Call(state=(_, shape, Call(("u1", *_)), False, pixels)) | Call((pixels, Call(("u1", *_)), shape, "C")) if (
            shape == (len(labels), _PIXELS)
        ):
            if isinstance(pixels, str):  # as Python 2's bytes are read
                pixels = pixels.encode("latin-1")
            if isinstance(pixels, bytes | bytearray) and len(pixels) == len(labels) * _PIXELS:
                return as_labels(labels), np.frombuffer(pixels, np.uint8).reshape(shape)
    raise ClausewrightError(f"its data is not {len(labels):,} rows of {_PIXELS:,} bytes, one for each label")


def _entry(batch: Any, kind: type, *keys: str) -> Any:
    found = [batch[key] for key in keys if isinstance(batch, dict) and isinstance(batch.get(key), kind)]
    require(found, f"it has no {keys[0]!r} as CIFAR's files have; it is damaged, or is another pickle")
    return found[0]


def _labels(read: Callable[[], list[_Batch]]) -> Array:
    return np.concatenate([labels for labels, _ in read()])


def _images(read: Any) -> StoredArray:
    found = read()
    read.cache_clear()
    images, done = np.empty((sum(len(rows) for _, rows in found), _SIDE, _SIDE, _CHANNELS), np.uint8), 0
    while found:  # each file's bytes are freed as the images fill
        planes = found.pop(0)[1].reshape(-1, _CHANNELS, _SIDE, _SIDE)
        for part in batches(len(planes), _IN_CACHE):
            for channel in range(_CHANNELS):  # several times faster than one transposed copy
                images[done:][part, :, :, channel] = planes[part, channel]
        done += len(planes)
    return StoredArray.of(images, is_rgb=True)
