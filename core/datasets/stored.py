"""What every file format shares: splits that are read on demand, and reads that do not trust a header."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ClausewrightError, naming, require
from ..table_layout import TableLayout
from .files import File
from .labels import ClassNames
from .roles import Role
from .unpacking import CHUNK, check_unpacked, is_packed, open_unpacked

Array = NDArray[Any]


_BATCH_BYTES = 16 << 20


@dataclass(frozen=True)
class StoredArray:
    """An array whose shape can be refused before any memory is spent on it."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Array]
    batches: Callable[[], Iterator[Array]]
    """The same, a part of the first axis at a time."""
    column_names: tuple[str, ...] = ()
    is_rgb: bool = False
    """Whether its format says so. Other arrays are taken to be in the model's channel order."""

    @staticmethod
    def of(array: Array, column_names: tuple[str, ...] = (), *, is_rgb: bool = False) -> "StoredArray":
        return StoredArray(array.shape, array.dtype, lambda: array, lambda: iter([array]), column_names, is_rgb)


Content = StoredArray | list[File]


@dataclass(frozen=True)
class StoredSplit:
    """A split on disk. Nothing is read until it is asked for."""

    name: str
    content: Callable[[], Content]
    labels: Callable[[], Array]
    groups: Callable[[], Array | None] = lambda: None
    """For each label, the name of its recording or subject, or "" if it has none."""
    sources: Callable[[], Array | None] = lambda: None
    """For each label, where its row is, such as "log.csv:12". A picture's path is taken from the content."""
    layout: TableLayout | None = None
    """Of the CSV file that it is in."""


@dataclass(frozen=True)
class StoredDataset:
    splits: Mapping[Role, StoredSplit]
    class_names: ClassNames | None = None


def add_split(splits: dict[Role, StoredSplit], role: Role, split: StoredSplit) -> None:
    if role in splits:
        raise ClausewrightError(f"{splits[role].name} and {split.name} are each a {role} split; keep one a folder")
    splits[role] = split


Header = tuple[tuple[int, ...], np.dtype[Any], bool]
"""An array's shape and type, and whether it is in Fortran's order."""


def stored_array(file: File, name: str, read_header: Callable[[IO[bytes]], Header]) -> StoredArray:
    """The array that follows a header in `file`. Memory grows with what is there, not with what the header claims."""
    with naming(name), open_unpacked(file) as stream:
        (shape, dtype, fortran_order), start = read_header(stream), stream.tell()
        require(min(shape, default=0) >= 0 and dtype.itemsize and not dtype.shape, "its header is damaged")
        size = math.prod(shape) * dtype.itemsize
        require(size or not shape[0], f"its shape is {shape}, which holds nothing")
        promise = f"its header promises {size:,} bytes for shape {shape}"

        def check_size(found: int) -> None:
            require(found >= size, f"{promise}, but only {found:,} follow; it is cut short or damaged")
            require(found == size, f"{promise}, but more follow; it is damaged")

        if is_packed(file):
            check_unpacked(size, file.size())
        else:
            check_size(file.size() - start)

    def parts(step: int) -> Iterator[Array]:
        with naming(name), open_unpacked(file) as stream:
            stream.read(start)
            for done in range(0, max(size, 1), max(step, 1)):
                content, wanted = bytearray(), min(step, size - done)
                while len(content) < wanted and (chunk := stream.read(min(CHUNK, wanted - len(content)))):
                    content += chunk
                if len(content) < wanted or done + wanted == size:
                    check_size(done + len(content) + len(stream.read(1)))
                yield np.frombuffer(content, dtype)

    def read() -> Array:
        [values] = parts(size)
        with naming(name):
            return values.reshape(shape, order="F" if fortran_order else "C")

    def batches() -> Iterator[Array]:
        if fortran_order or not size:
            return iter([read()])
        item = size // shape[0]
        return (values.reshape(-1, *shape[1:]) for values in parts(item * -(-_BATCH_BYTES // item)))

    return StoredArray(shape, dtype, read, batches)
