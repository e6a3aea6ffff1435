"""A lock between processes that leaves no file behind."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Without `wait`, it raises `TimeoutError` if another holds it. The system frees the lock of a killed process."""
    from filelock import FileLock  # slow to import, and only writing needs it

    with FileLock(path, blocking=wait):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, filelock itself deletes it, once it is closed
                path.unlink()  # filelock makes a process that was waiting on this file start again
