"""Decides what a write may replace: never an input, and unless told to, only what Clausewright wrote and nobody edited.

A model or a checkpoint carries its own checksum. Other files have theirs in a hidden manifest in their folder.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import msgspec

from .errors import ClausewrightError, require

MANIFEST = ".clausewright-manifest"

Manifest = dict[str, list[str]]
"""A file's checksum, by its path from the folder. While it is being replaced, it has the old one and the new."""

_LARGEST_MANIFEST = 1 << 24  # bytes
_NAMED_FILES = 12

_inputs: list[Path] = []  # not a context variable, since a command's threads write too
_overwriting = ContextVar("overwriting", default=False)  # one thread's permission is not another's


class OverwriteError(ClausewrightError):
    """A write would have replaced a file of the user's."""


@contextmanager
def overwriting() -> Iterator[None]:
    """In the body, a writer may replace files that Clausewright did not write, or that were edited since."""
    token = _overwriting.set(True)
    try:
        yield
    finally:
        _overwriting.reset(token)


@contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[None]:
    """In the body, `check_writable` refuses these files, and so every writer does."""
    before = len(_inputs)
    _inputs.extend(filter(Path.is_file, inputs))
    try:
        yield
    finally:
        del _inputs[before:]


def check_writable(*outputs: Path) -> None:
    """Refuses an input under any of its names, and anything but a plain file. `overwriting` changes neither."""
    for output in outputs:
        if (real := Path(os.path.realpath(output))).exists():  # "new/../model" leads somewhere only once "new" is made
            require(not real.is_dir(), f"{output} is a folder; name a file to write")
            require(real.is_file(), f"{output} is a device or a pipe; name a file to write")
            require(not any(map(real.samefile, _inputs)), f"{output} is an input; choose another output")


def check_replaceable(*outputs: Path) -> None:
    """Refuses before long work what a writer would refuse after it."""
    check_writable(*outputs)
    check_own({output: read_manifest(output.parent).get(output.name, []) for output in outputs})


def check_own(outputs: Mapping[Path, list[str]]) -> None:
    """Refuses every file that holds something of the user's. Each comes with the checksums that it may have."""
    if not _overwriting.get() and (foreign := [str(path) for path in outputs if _is_foreign(path, outputs[path])]):
        more = len(foreign) - _NAMED_FILES
        names, them = ", ".join(foreign[:_NAMED_FILES]), "them" if foreign[1:] else "it"
        raise OverwriteError(
            f"{names}{f' and {more:,} more' * (more > 0)} would be replaced, but Clausewright has no record of writing "
            f"{them} as found; move {them}, choose another output, or give --overwrite (in Python, `overwriting()`)"
        )


def is_listed(path: Path, checksums: list[str]) -> bool:
    """A link is the user's, whatever it leads to."""
    return bool(checksums) and not path.is_symlink() and path.is_file() and checksum(path) in checksums


def is_sealed(path: Path) -> bool:
    """Whether it is one of our models or checkpoints, which need no manifest."""
    from .container import is_container  # it writes through this module

    return not path.is_symlink() and path.is_file() and is_container(path)


def remove_own(*paths: Path) -> None:
    """Deletes those that Clausewright wrote and nobody has edited."""
    for path in paths:
        if is_listed(path, read_manifest(path.parent).get(path.name, [])) or is_sealed(path):
            path.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk.replace(b"\r", b""))  # Git may change the line ends, and that is no edit
    return digest.hexdigest()[:32]


def read_manifest(folder: Path) -> Manifest:
    """A damaged one vouches for nothing. Its names are only ever looked up, so none can lead to another file."""
    path = Path(os.path.realpath(folder), MANIFEST)
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST_MANIFEST:
            return msgspec.json.decode(path.read_bytes(), type=Manifest)
    except (OSError, ValueError):
        pass
    return {}


def encode_manifest(manifest: Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest, order="sorted"), indent=1) + b"\n"


def _is_foreign(path: Path, checksums: list[str]) -> bool:
    path = Path(os.path.realpath(path.parent), path.name)
    if path.is_symlink():
        return True
    # An empty file, as `mkstemp` makes, holds nothing to lose.
    return path.exists() and path.stat().st_size > 0 and not is_listed(path, checksums) and not is_sealed(path)
