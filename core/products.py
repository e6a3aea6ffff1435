"""Products of bit-packed clause outputs with integers, on the CPU.

Eight bits at a time pick one of the 256 sums of their eight rows, from a table. Sums of integers are exact in any
order, so every device gives the same.
"""

import numpy as np

from .arrays import Bytes, Integers
from .simd import LANES, aligned_zeros, kernel, load, splat, store
from .transposition import LINE_BITS, transposed


def class_sums(fired: Bytes, weights: Integers) -> Integers:
    """(512 images, classes), from one batch's (clauses, 64) outputs and (clauses, classes) weights."""
    return _product(transposed(fired, np.arange(len(fired))), weights)


def clause_sums(fired: Bytes, values: Integers) -> Integers:
    """(clauses, classes): for each clause, the sum of `values` over the images on which it fires."""
    return _product(fired, values)


def _product(bits: Bytes, values: Integers) -> Integers:
    count, columns = values.shape
    padded = np.zeros((-(-count // 8) * 8, -(-columns // LANES) * LANES), np.int32)
    padded[:count, :columns] = values
    sums = aligned_zeros((len(bits), padded.shape[1]), np.int32)
    _add_products(bits, padded, aligned_zeros((256, LANES), np.int32), sums)
    return sums[:, :columns]


@kernel
def _add_products(bits: Bytes, values: Integers, table: Integers, sums: Integers) -> None:
    line, pitch = splat(0, LANES), values.shape[1]
    for first in range(0, len(bits), LINE_BITS):
        for column in range(0, pitch, LANES):
            for byte in range(len(values) // 8):
                for bit in range(8):
                    value = load(values, (8 * byte + bit) * pitch + column, line)
                    for entry in range(1 << bit):
                        store(table, ((1 << bit) + entry) * LANES, load(table, entry * LANES, line) + value)
                for row in range(first, min(first + LINE_BITS, len(bits))):
                    at = row * pitch + column
                    store(sums, at, load(sums, at, line) + load(table, bits[np.uint64(row), byte] * LANES, line))
