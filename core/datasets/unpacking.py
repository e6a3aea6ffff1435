"""Compressed streams, and the limit that stops a small file from filling the memory."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from ..errors import ClausewrightError, require
from .files import File

MAX_UNPACKED = 16 << 30
_ALWAYS_ALLOWED, _MAX_RATIO = 384 << 20, 200
CHUNK = 1 << 20

_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    **dict.fromkeys((".gz", ".tgz"), gzip.open),
    **dict.fromkeys((".bz2", ".tbz2"), bz2.open),
    **dict.fromkeys((".xz", ".txz"), lzma.open),
}


def is_packed(file: File) -> bool:
    return file.suffix in _OPENERS


def unpacked_name(file: File) -> str:
    """In lower case, and without its `.gz`."""
    return file.name.lower().removesuffix(file.suffix if is_packed(file) else "")


def check_unpacked(size: int, packed: int) -> None:
    limit = min(MAX_UNPACKED, _ALWAYS_ALLOWED + _MAX_RATIO * packed)
    require(
        size <= limit,
        f"it unpacks to {size:,} bytes or more, and the limit for {packed:,} packed bytes is {limit:,}; "
        "if it is sound, unpack it first",
    )


@contextmanager
def open_unpacked(file: File) -> Iterator[IO[bytes]]:
    """What `file` holds, unpacked if its name ends in `.gz`, `.bz2` or `.xz`."""
    with file.open() as packed:
        if not is_packed(file):
            yield packed
            return
        with _OPENERS[file.suffix](packed) as stream, io.BufferedReader(_Limited(stream, packed)) as limited:
            yield limited


class _Limited(io.RawIOBase):
    """Stops as soon as `stream` has grown too much from the part of `packed` that it has read."""

    def __init__(self, stream: IO[bytes], packed: IO[bytes]) -> None:
        self._stream, self._packed, self._position = stream, packed, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        try:
            chunk = self._stream.read(min(len(buffer), CHUNK))
        except lzma.LZMAError as error:
            raise ClausewrightError(f"it is damaged ({error})") from error
        self._position += len(chunk)
        check_unpacked(self._position, self._packed.tell())
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(CHUNK), b""))

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        require(whence == io.SEEK_SET, "it is compressed twice; unpack it first")
        if position < self._position:
            self._position = self._stream.seek(0)
        while self._position < position and self.read(min(position - self._position, CHUNK)):
            pass
        return self._position
