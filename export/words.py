"""Integers and bits as the fixed-width words that hardware holds."""

import numpy as np
from numpy.typing import ArrayLike

from clausewright.arrays import Bits


def signed_width(values: ArrayLike) -> int:
    """The fewest bits that hold all of `values` in two's complement."""
    array = np.asarray(values)
    return max(int(array.max(initial=0)), ~int(array.min(initial=0))).bit_length() + 1


def bit_rows(values: ArrayLike, width: int) -> Bits:
    """(rows[, fields]) of integers to (rows, fields · `width`) of bits, least significant first."""
    array = np.asarray(values, np.int64)
    return (array[..., None] >> np.arange(width) & 1 == 1).reshape(len(array), -1)


def hex_lines(rows: Bits) -> bytes:
    """One `$readmemh` word for each row. Column 0 is the least significant bit."""
    octets = np.packbits(rows, axis=1, bitorder="little")[:, ::-1]
    text = np.frombuffer(octets.tobytes().hex().encode(), np.uint8).reshape(len(rows), -1)
    digits = -(-rows.shape[1] // 4)  # simulators warn about a spare digit
    return np.pad(text[:, -digits:], ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()
