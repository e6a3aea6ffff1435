"""CIFAR-10's binary folder. A record is a label byte, then the red, green and blue planes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import Bytes, Images
from ..errors import naming, require
from .labels import ClassNames
from .reading import Array, Role, StoredDataset, StoredSplit

_FILES: dict[Role, list[str]] = {
    "train": [f"data_batch_{number}.bin" for number in range(1, 6)],
    "test": ["test_batch.bin"],
}
_NAMES_FILE = "batches.meta.txt"
_CLASSES = 10
_SIDE, _CHANNELS = 32, 3
_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (_CHANNELS, _SIDE, _SIDE))])
_RECORDS_A_READ = 128  # few enough to stay in the cache while their channels are interleaved


def holds_cifar(folder: Path) -> bool:
    return any((folder / name).exists() for names in _FILES.values() for name in names)


def open_cifar(folder: Path) -> StoredDataset:
    splits = {}
    for role, names in _FILES.items():
        files = [folder / name for name in names]
        if any(file.exists() for file in files):
            splits[role] = StoredSplit(f"{role} split", partial(_images, files), partial(_labels, files))
    return StoredDataset(splits, _class_names(folder / _NAMES_FILE))


def _class_names(file: Path) -> ClassNames:
    if not file.exists():
        return tuple(map(str, range(_CLASSES)))
    with naming(file.name):
        names = tuple(filter(None, map(str.strip, file.read_text("utf-8-sig").splitlines())))
        require(
            1 <= len(names) <= _CLASSES,
            f"it has {len(names)} lines of text; list only the {_CLASSES} class names, one a line",
        )
        return names


def _record_count(file: Path) -> int:
    with naming(file.name):
        size = file.stat().st_size
        require(
            size and size % _RECORD.itemsize == 0,
            f"its {size:,} bytes are not one or more {_RECORD.itemsize:,}-byte records; it is cut short or damaged",
        )
        return size // _RECORD.itemsize


def _records(files: list[Path]) -> Iterator[Array]:
    for file in files:
        count = _record_count(file)
        with naming(file.name), file.open("rb") as stream:
            for _ in range(0, count, _RECORDS_A_READ):
                yield np.frombuffer(stream.read(_RECORDS_A_READ * _RECORD.itemsize), _RECORD)


def _labels(files: list[Path]) -> Bytes:
    return np.concatenate([records["label"].copy() for records in _records(files)])


def _images(files: list[Path]) -> Images:
    images = np.empty((sum(map(_record_count, files)), _SIDE, _SIDE, _CHANNELS), np.uint8)
    done = 0
    for records in _records(files):
        for channel in range(_CHANNELS):  # several times faster than one transposed copy
            images[done : done + len(records), :, :, channel] = records["planes"][:, channel]
        done += len(records)
    return images
