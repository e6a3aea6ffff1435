"""A folder of IDX files, as MNIST comes."""

import re
from functools import partial
from typing import IO

import numpy as np

from ..errors import require
from .files import File, Folder
from .labels import listed
from .roles import Role, role_of
from .stored import Array, Header, StoredArray, StoredDataset, StoredSplit, add_split, stored_array
from .unpacking import is_packed, unpacked_name

_NAME = re.compile(r"(?P<set>.*)(?P<content>images|labels)[-._]idx\d[-._]ubyte")
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def idx_set(file: File) -> str | None:
    """What the names of an images file and of its labels file start with; None if `file` is neither."""
    return match["set"] if (match := _NAME.fullmatch(unpacked_name(file))) else None


def holds_idx(folder: Folder) -> bool:
    return any("ubyte" in name.lower() and idx_set(file) is not None for name, file in folder.files.items())


def open_idx(folder: Folder, only: str | None = None) -> StoredDataset:
    sets: dict[str, dict[str, File]] = {}
    for file in sorted(folder.files.values(), key=is_packed):  # an unpacked copy wins, being faster
        if (match := _NAME.fullmatch(unpacked_name(file))) and only in (None, match["set"]):
            sets.setdefault(match["set"], {}).setdefault(match["content"], file)
    splits: dict[Role, StoredSplit] = {}
    for name, files in sets.items():
        present = listed([file.name for file in files.values()])
        for content in ("images", "labels"):
            require(content in files, f"{present} has no {content} file beside it")
        split = StoredSplit(present, partial(idx_array, files["images"]), partial(_labels, files["labels"]))
        add_split(splits, role_of(name) or "train", split)
    return StoredDataset(splits)


def idx_array(file: File) -> StoredArray:
    return stored_array(file, file.name, _read_header)


def _labels(file: File) -> Array:
    return idx_array(file).read()


def _read_header(stream: IO[bytes]) -> Header:
    magic = stream.read(4)
    require(
        len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _DTYPES,
        f"it starts with {magic!r}, which is not an IDX header; if it is gzipped, end its name in .gz",
    )
    sizes = stream.read(4 * magic[3])
    require(len(sizes) == 4 * magic[3], "it is cut short inside its header")
    return tuple(np.frombuffer(sizes, ">u4").tolist()), np.dtype(_DTYPES[magic[2]]), False
