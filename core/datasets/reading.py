"""What every file format shares: splits that are read on demand, and reads that do not trust a header."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from io import BufferedIOBase
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import require
from .labels import ClassNames

Array = NDArray[Any]
Role = Literal["train", "test"]

_CHUNK = 1 << 20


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
