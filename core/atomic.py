"""Writes files so that a reader, a crash, a full disk or a second writer sees the old content or the new, never a mix.

Work in progress lies in a hidden folder, beside a lock of the same name. So a lock that is free marks the leftovers
of a run that was killed.
"""

import os
import secrets
import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from .errors import require
from .locking import locked
from .protection import check_replaceable

PathLike = str | os.PathLike[str]

UNFINISHED_PREFIX = ".unfinished-"


@contextmanager
def atomic_files(folder: PathLike, stale: Collection[str] = ()) -> Iterator[Path]:
    """Yields an empty folder to write in. Once all its files are whole, they move into `folder` together.

    Any other file there that matches a pattern in `stale` then goes, as it belongs to an earlier output.
    """
    with _staged(Path(folder), stale, main="") as staging:
        yield staging


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yields a path to write to; it replaces `path` once it is whole. Files that are written beside it go with it."""
    path = Path(path)
    check_replaceable(path)
    with _staged(path.parent, (), path.name) as staging:
        yield staging / path.name


@contextmanager
def work_folder(parent: Path) -> Iterator[Path]:
    """A hidden, empty folder in `parent`. It goes at the end, or else when the next one is made there."""
    require(parent.is_dir() or not parent.exists(), f"{parent} is a file; name a folder to write in")
    made = [each for each in (parent, *parent.parents) if not each.exists()]
    work = parent / f"{UNFINISHED_PREFIX}{secrets.token_hex(8)}"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        _clear_leftovers(parent)
        with locked(work.with_suffix(".lock")):
            try:
                work.mkdir()
                yield work
            finally:
                shutil.rmtree(work, ignore_errors=True)
    except BaseException as error:
        if isinstance(error, OSError) and work.name in str(error.filename):
            error.filename = os.fspath(parent)
        with suppress(OSError):
            for each in made:
                each.rmdir()
        raise


def _clear_leftovers(parent: Path) -> None:
    for lock in parent.glob(f"{UNFINISHED_PREFIX}*.lock"):
        with suppress(OSError), locked(lock, wait=False):  # it may be in use, or another user's
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


@contextmanager
def _staged(folder: Path, stale: Collection[str], main: str) -> Iterator[Path]:
    """The file `main` comes last and in one step, so that it is never missing."""
    with work_folder(folder) as work:
        staging = work / "new"
        staging.mkdir()
        yield staging
        names = [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]
        names.sort(key=lambda name: (name == Path(main), name))
        for name in names:
            with (staging / name).open("r+b") as handle:
                os.fsync(handle.fileno())
        with locked(folder / f"{UNFINISHED_PREFIX}{zlib.crc32(os.fsencode(main)):08x}.lock"):
            earlier = [path for pattern in stale for path in folder.iterdir() if fnmatchcase(path.name, pattern)]
            old = dict.fromkeys([*(folder / name for name in names), *filter(Path.is_file, earlier)])
            check_replaceable(*old)
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            # All the old go before any new comes, so that even a kill leaves no mix.
            leaving = [(path, work / str(n)) for n, path in enumerate(old) if path != folder / main and path.exists()]
            _move_all([*leaving, *((staging / name, folder / name) for name in names)])


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Or none, if an error or Ctrl-C comes before the last is made."""
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        if moves[-1][0].exists():
            for source, target in reversed(moves):
                if not os.path.lexists(source):
                    target.replace(source)
        raise
