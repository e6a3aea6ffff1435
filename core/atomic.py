"""Writes files so that a reader, a crash or a full disk sees the old content or the new, never a part."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

UNFINISHED_PREFIX = ".unfinished-"


@contextmanager
def atomic_files(folder: PathLike) -> Iterator[Path]:
    """Yields an empty folder to write files in; they move into `folder` once all are whole."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=UNFINISHED_PREFIX, dir=folder) as staging:
        yield Path(staging)
        written = sorted(Path(staging).iterdir())
        for file in written:
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        for file in written:
            file.replace(folder / file.name)


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yields a path to write to; it replaces `path` once it is whole."""
    path = Path(path)
    with atomic_files(path.parent) as staging:
        yield staging / path.name
