"""Writes files so that a reader, a crash, a full disk or a second writer sees the old content or the new, never a mix.

Work in progress lies in a hidden folder, beside a lock of the same name. So a lock that is free marks the leftovers
of a run that was killed.
"""

import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path

from .errors import require
from .locking import locked
from .protection import (
    MANIFEST,
    Manifest,
    OverwriteError,
    check_own,
    check_writable,
    checksum,
    encode_manifest,
    is_listed,
    is_sealed,
    read_manifest,
)

PathLike = str | os.PathLike[str]

UNFINISHED_PREFIX = ".unfinished-"
_LOCK = re.compile(rf"{re.escape(UNFINISHED_PREFIX)}([0-9a-f]{{8}}){{1,2}}\.lock")


@contextmanager
def atomic_files(folder: PathLike, stale: Collection[str] = (), *, costly: bool = False) -> Iterator[Path]:
    """Yields an empty folder to write in. Once all its files are whole, they move into `folder` together.

    Any other file of ours there that matches a pattern in `stale` then goes, as it belongs to an earlier output.
    If they would replace a file of the user's, none moves, and `costly` ones are kept in a folder of their own.
    """
    with _staged(Path(folder), stale, "", costly) as staging:
        yield staging


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yields a path to write to; it replaces `path` once it is whole. Files that are written beside it go with it."""
    path = Path(path)
    check_writable(path)
    with _staged(path.parent, (), path.name, False) as staging:
        yield staging / path.name


@contextmanager
def work_folder(parent: Path) -> Iterator[Path]:
    """A hidden, empty folder in `parent`. It goes at the end, or else when the next one is made there."""
    require(parent.is_dir() or not parent.exists(), f"{parent} is a file; name a folder to write in")
    made = [each for each in (parent, *parent.parents) if not each.exists()]
    work = parent / f"{UNFINISHED_PREFIX}{secrets.token_hex(8)}"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        clear_leftovers(parent)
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


def clear_leftovers(parent: Path) -> None:
    """Of runs that were killed."""
    for lock in [path for path in parent.glob(f"{UNFINISHED_PREFIX}*") if _LOCK.fullmatch(path.name)]:
        with suppress(OSError), locked(lock, wait=False):  # it may be in use, or another user's
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


@contextmanager
def _staged(folder: Path, stale: Collection[str], main: str, costly: bool) -> Iterator[Path]:
    """The file `main` comes last and in one step, so that it is never missing."""
    with work_folder(folder) as work:
        staging = work / "new"
        staging.mkdir()
        yield staging
        files = [path for path in staging.rglob("*") if path.is_file() and path.name != MANIFEST]
        names = sorted((path.relative_to(staging).as_posix() for path in files), key=lambda name: (name == main, name))
        for name in names:
            _sync(staging / name)
        new = {name: [checksum(staging / name)] for name in names if not is_sealed(staging / name)}
        with locked(folder / f"{UNFINISHED_PREFIX}{0:08x}.lock"):
            old = read_manifest(folder)
            either = old | {name: list(dict.fromkeys([*old.get(name, []), *new[name]])) for name in new}
            earlier = [
                path.name
                for path in sorted(folder.iterdir())
                if any(fnmatchcase(path.name, pattern) for pattern in stale) and path.name not in names
            ]
            earlier = [name for name in earlier if is_listed(folder / name, old.get(name, []))]
            check_writable(folder / MANIFEST, *(folder / name for name in (*names, *earlier)))
            try:
                check_own({folder / name: either.get(name, []) for name in names})
            except OverwriteError as error:
                if not costly:
                    raise
                (staging / MANIFEST).write_bytes(encode_manifest(new))
                spare = next(path for n in count(1) if not os.path.lexists(path := folder / f"new-{n}"))
                staging.rename(spare)
                raise OverwriteError(f"{error}. The new files are kept in {spare}") from None
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            # All the old go before any new comes, so that even a kill leaves no mix.
            leaving = [folder / name for name in (*names, *earlier) if name != main and (folder / name).exists()]
            moves = [(path, work / str(n)) for n, path in enumerate(leaving)]
            moves += [(staging / name, folder / name) for name in names]
            others = {name: old[name] for name in old.keys() - {*names, *earlier} if os.path.lexists(folder / name)}
            with _recording(folder, work, either, others | new) if new else nullcontext():
                _move_all(moves)


@contextmanager
def _recording(folder: Path, work: Path, during: Manifest, after: Manifest) -> Iterator[None]:
    """While files move, the manifest vouches for the old and the new, so that after a kill both are still ours."""
    manifest = folder / MANIFEST
    # All three are written first, as the disk may fill.
    for name, content in (("before", read_manifest(folder)), ("during", during), ("after", after)):
        if content or name != "before":
            (work / name).write_bytes(encode_manifest(content))
            _sync(work / name)
    try:
        (work / "during").replace(manifest)
        yield
    except BaseException:
        if (work / "before").exists():
            (work / "before").replace(manifest)
        else:
            manifest.unlink(missing_ok=True)
        raise
    (work / "after").replace(manifest)


def _sync(path: Path) -> None:
    with path.open("r+b") as handle:
        os.fsync(handle.fileno())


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
