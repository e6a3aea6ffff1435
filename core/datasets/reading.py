"""What every file format shares: errors that name the file, and reads that do not trust a header."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, Literal
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from ..errors import ClausewrightError, require
from .labels import ClassNames

Array = NDArray[Any]
Role = Literal["train", "test"]

_CHUNK = 1 << 20
# ValueError includes our own errors; zipfile raises RuntimeError for encryption and unknown compression.
_FAULTS = (OSError, EOFError, ValueError, RuntimeError, MemoryError, BadZipFile, zlib.error)


@dataclass(frozen=True)
class StoredSplit:
    """A split on disk. Nothing is read until it is asked for."""

    name: str
    images: Callable[[], Array]
    labels: Callable[[], Array]


@dataclass(frozen=True)
class StoredDataset:
    splits: dict[Role, StoredSplit]
    class_names: ClassNames | None = None


@contextmanager
def naming(place: Path | str) -> Iterator[None]:
    """Reports a fault in the body as one line that starts with `place`. Uses nest, outermost first."""
    try:
        yield
    except _FAULTS as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ClausewrightError(" ".join(f"{place}: {cause}".splitlines())) from error


def read_rest(stream: IO[bytes] | BufferedIOBase, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The rest of `stream` as an array. Memory grows with what is there, not with what `shape` claims."""
    size = math.prod(shape) * dtype.itemsize
    content = bytearray()
    while len(content) <= size and (chunk := stream.read(_CHUNK)):
        content += chunk
    promise = f"its header promises {size:,} bytes for shape {shape}"
    require(len(content) >= size, f"{promise}, but only {len(content):,} follow; it is cut short or damaged")
    require(len(content) == size, f"{promise}, but more follow; it is damaged")
    return np.frombuffer(content, dtype).reshape(shape)
