"""C's integer types, constant arrays of the narrowest one, and the text of a sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..masks import signed_width

WORD_BITS = 32


class CInteger(NamedTuple):
    size: int
    signed: bool

    @staticmethod
    def holding(low: int, high: int) -> "CInteger":
        bits = signed_width([low, high]) if low < 0 else high.bit_length()
        return CInteger(next(size for size in (1, 2, 4, 8) if bits <= 8 * size), low < 0)

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}int{8 * self.size}_t"


WORD = CInteger(WORD_BITS // 8, signed=False)


@dataclass(frozen=True, eq=False)
class CTable:
    values: ArrayLike

    @cached_property
    def items(self) -> np.ndarray:
        """The values in a row. C has no empty array, so there is at least one."""
        flat = np.ravel(np.asarray(self.values, np.int64))
        return flat if len(flat) else np.zeros(1, np.int64)

    @cached_property
    def type(self) -> CInteger:
        return CInteger.holding(int(self.items.min()), int(self.items.max()))

    @property
    def size(self) -> int:
        return aligned(len(self.items) * self.type.size)


class CArray(NamedTuple):
    """An array in the workspace."""

    type: CInteger
    length: int

    @property
    def size(self) -> int:
        return aligned(self.length * self.type.size)


def aligned(size: int) -> int:
    """The size with the most padding that may follow it."""
    return size + -size % 8


def ceiling(count: int, size: int) -> int:
    return -(-count // size)


def linear(terms: Sequence[tuple[int, str]], constant: int = 0) -> str:
    parts = [(weight, name if abs(weight) == 1 else f"{abs(weight)} * {name}") for weight, name in terms if weight]
    parts += [(constant, str(abs(constant)))] * (constant != 0)
    text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[2:] if text[0] == "+" else "-" + text[2:]
