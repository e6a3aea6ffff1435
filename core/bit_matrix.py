"""Products and transposes of bit-packed matrices, such as clause outputs, on the CPU.

Products use the method of Four Russians: eight bits at a time pick one of the 256 sums of their eight rows from a
table. Sums of integers are exact in any order, so every device gives the same result. A matrix whose rows are shorter
than a cache line needs one spare line after its last row.
"""

import numpy as np

from .arrays import Bytes, Integers, Words
from .simd import LANES, LINE, aligned_zeros, inlined, kernel, load, load64, splat, store, trailing_zeros, where

LINE_BITS = 8 * LINE

_WORD_BITS = 64


def class_sums(fired: Bytes, weights: Integers) -> Integers:
    """Returns sums shaped (8 × bytes, classes), from outputs (clauses, bytes) and weights (clauses, classes)."""
    return _product(transposed(fired, np.arange(len(fired)))[: 8 * fired.shape[1]], weights)


def owner_sums(fired: Bytes, weights: Integers, owners: Integers, classes: int) -> Integers:
    """Like `class_sums`, where each clause has one weight, for its owner. The result has at least 64 rows."""
    sums = aligned_zeros((classes, max(_WORD_BITS, 8 * fired.shape[1])), np.int32)
    _add_masked(fired, weights, owners, sums)
    return sums.T


def clause_sums(fired: Bytes, values: Integers) -> Integers:
    """Returns (clauses, classes): for each clause, the sum of `values` over the images on which it fires."""
    return _product(fired, values)


def transpose_lines(lines: Bytes, order: Integers, rows: Words) -> None:
    """Makes bit j of `rows[i]` bit i of line `order[j]`. A row has room for whole lines, which zeros fill up.

    The last axis of `lines` is a line: 64 bytes, or fewer with as much to spare after the last.
    """
    squares = aligned_zeros((LANES, 32, LANES), np.uint32)
    _transpose(lines.reshape(-1, lines.shape[-1]), order, squares, rows)


def transposed(lines: Bytes, order: Integers) -> Bytes:
    """Like `transpose_lines`, into new rows. Each has a spare line, which also avoids cache conflicts."""
    rows = aligned_zeros((LINE_BITS, (-(-len(order) // LINE_BITS) + 1) * LANES), np.uint32)
    transpose_lines(lines, order, rows)
    return rows.view(np.uint8)


def _product(bits: Bytes, values: Integers) -> Integers:
    count, columns = values.shape
    padded = np.zeros((-(-count // 8) * 8, -(-columns // LANES) * LANES), np.int32)
    padded[:count, :columns] = values
    sums = aligned_zeros((len(bits), padded.shape[1]), np.int32)
    _add_products(bits, padded, aligned_zeros((256, LANES), np.int32), sums)
    return sums[:, :columns]


@inlined
def _swap_quarters(squares: Words, first: int, distance: int, mask: int) -> None:
    line = splat(0, LANES)
    for pair in range(16):
        low = first + (pair + (pair & -distance)) * LANES
        high = low + distance * LANES
        upper, lower = load(squares, low, line), load(squares, high, line)
        differences = ((upper >> distance) ^ lower) & mask
        store(squares, low, upper ^ (differences << distance))
        store(squares, high, lower ^ differences)


@kernel
def _transpose(lines: Bytes, order: Integers, squares: Words, rows: Words) -> None:
    zero = splat(0, LANES)
    for start in range(0, len(order), LINE_BITS):
        for slot in range(LINE_BITS):
            inside = start + slot < len(order)
            store(squares, slot * LANES, load(lines, order[start + slot] * lines.shape[1], zero) if inside else zero)
        # Each lane of 32 lines is a square of bits, which five rounds of swaps turn over.
        for first in range(0, LINE_BITS * LANES, 32 * LANES):
            _swap_quarters(squares, first, 16, 0x0000FFFF)
            _swap_quarters(squares, first, 8, 0x00FF00FF)
            _swap_quarters(squares, first, 4, 0x0F0F0F0F)
            _swap_quarters(squares, first, 2, 0x33333333)
            _swap_quarters(squares, first, 1, 0x55555555)
        for image in range(len(rows)):
            for square in range(LANES):
                rows[image, np.uint64(start // 32 + square)] = squares[square, image & 31, image >> 5]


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


@kernel
def add_sparsely(fired: Bytes, weights: Integers, first_classes: Integers, sums: Integers) -> None:
    """Adds each clause's row of weights, from its first class on, to the `sums` of the images on which it fires."""
    count, depth = fired.shape
    image_bits, columns = trailing_zeros(8 * depth), weights.shape[1]
    for byte in range(0, count * depth, 8):
        word = load64(fired, byte)
        while word:
            bit = 8 * byte + trailing_zeros(word)
            clause, image = np.uint64(bit >> image_bits), np.uint64(bit & 8 * depth - 1)
            if clause < count and image < len(sums):
                first = first_classes[clause]
                for column in range(columns):
                    sums[image, np.uint64(first + column)] += weights[clause, column]
            word &= word - 1


@kernel
def _add_masked(fired: Bytes, weights: Integers, owners: Integers, sums: Integers) -> None:
    zero = splat(0, _WORD_BITS)
    for clause in range(len(fired)):
        weight, row = splat(weights[clause, 0], _WORD_BITS), owners[clause] * sums.shape[1]
        for byte in range(0, fired.shape[1], 8):
            gains = where(load64(fired, clause * fired.shape[1] + byte), weight, zero)
            store(sums, row + 8 * byte, load(sums, row + 8 * byte, zero) + gains)
