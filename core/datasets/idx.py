"""A folder of IDX files, as MNIST comes."""

import gzip
import re
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import ClausewrightError, naming, require
from .labels import listed
from .reading import Array, Role, StoredDataset, StoredSplit, read_rest

# A leading dot marks the metadata that macOS leaves beside a file.
_NAME = re.compile(r"(?!\.)(?P<set>.*)(?P<content>images|labels)[-._]idx\d[-._]ubyte(\.gz)?", re.IGNORECASE)
_TEST_SET = re.compile(r"(?<![a-z])(t10k|test)(?![a-z])")
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def holds_idx(folder: Path) -> bool:
    return bool(_sets(folder))


def open_idx(folder: Path) -> StoredDataset:
    splits: dict[Role, StoredSplit] = {}
    for name, files in _sets(folder).items():
        present = listed([file.name for file in files.values()])
        for content in ("images", "labels"):
            require(content in files, f"{present} has no {content} file beside it")
        role: Role = "test" if _TEST_SET.search(name) else "train"
        if role in splits:
            raise ClausewrightError(f"{splits[role].name} are a {role} split, and so are {present}; keep one a folder")
        splits[role] = StoredSplit(present, partial(_read, files["images"]), partial(_read, files["labels"]))
    return StoredDataset(splits)


def _sets(folder: Path) -> dict[str, dict[str, Path]]:
    """The images file and labels file of each set. An unpacked copy wins over its `.gz`, being faster."""
    sets: dict[str, dict[str, Path]] = {}
    for file in sorted(folder.iterdir(), key=lambda file: (_is_packed(file), file.name)):
        if (match := _NAME.fullmatch(file.name)) and file.is_file():
            sets.setdefault(match["set"].lower(), {}).setdefault(match["content"].lower(), file)
    return sets


def _is_packed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def _read(file: Path) -> Array:
    with naming(file.name), gzip.open(file) if _is_packed(file) else file.open("rb") as stream:
        magic = stream.read(4)
        require(
            len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _DTYPES,
            f"it starts with {magic!r}, which is not an IDX header; if it is gzipped, end its name in .gz",
        )
        sizes = stream.read(4 * magic[3])
        require(len(sizes) == 4 * magic[3], "it is cut short inside its header")
        return read_rest(stream, tuple(np.frombuffer(sizes, ">u4").tolist()), np.dtype(_DTYPES[magic[2]]))
