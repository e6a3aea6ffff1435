"""Turns lines that hold one bit of 512 images into a string of bits for each image."""

import numpy as np

from .arrays import Bytes, Integers, Words
from .simd import LANES, LINE, aligned_zeros, inlined, kernel, load, splat, store

LINE_BITS = 8 * LINE


def transpose_lines(lines: Bytes, order: Integers, rows: Words) -> None:
    """Makes bit j of `rows[i]` bit i of line `order[j]`. A row has room for whole lines, which zeros fill up.

    The last axis of `lines` is a line: 64 bytes, or fewer with as much to spare after the last.
    """
    squares = aligned_zeros((LANES, 32, LANES), np.uint32)
    _transpose(lines.reshape(-1, lines.shape[-1]), order, squares, rows)


def transposed(lines: Bytes, order: Integers) -> Bytes:
    """The same as new rows, with a spare line each. That also keeps them out of each other's cache sets."""
    rows = aligned_zeros((LINE_BITS, (-(-len(order) // LINE_BITS) + 1) * LANES), np.uint32)
    transpose_lines(lines, order, rows)
    return rows.view(np.uint8)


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
