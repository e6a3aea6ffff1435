"""Finds which clauses fire on a bit-sliced batch.

One vector AND tests a literal on up to 512 images, or on several patches of fewer images. Fewer than 32 images do not
fill a pixel's word, so the rows below are stacked into it: one image is then matched on 32 rows of patches at once.
"""

from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Bytes, Integers, Words
from .clauses import Clauses, decode_literals
from .sieve import Sieve
from .simd import LANES, LINE, Vector, aligned_zeros, folded, inlined, kernel, load, nonzero_lanes, splat, store

SPARE_BYTES = 4 * LINE
"""The kernel reads, and masks away, up to this many bytes past the end of a batch."""

_PAIR_LANES, _RUN_LANES = 2 * LANES, 4 * LANES
_WORD, _WORD_BITS = 4, 32
_CLAUSE_BLOCK = 1024  # clauses that take their turn on a row while it is in the cache
_UNCHECKED: Any = np.uint64(12)  # literals between two looks at whether any patch is left
_FIRST_BYTES = np.repeat(np.array([255, 0], np.uint8), SPARE_BYTES)


class Matcher:
    def __init__(self, clauses: Clauses) -> None:
        geometry = clauses.geometry
        row, column, plane, negated = decode_literals(geometry, np.asarray(clauses.literals, np.int32))
        self._pixels = ((row * geometry.planes + plane) * geometry.width + column).astype(np.uint32)
        self._flips = -negated.astype(np.int32)
        self._starts = np.ascontiguousarray(clauses.starts, np.uint64)
        self._boxes = np.ascontiguousarray(clauses.boxes, np.int16)
        self._clauses, self._patch_rows = clauses, geometry.patch_rows
        self._is_flat = geometry.patch_rows == geometry.patch_columns == 1

    def fired(self, sliced: Bytes, images: int | None = None) -> Bytes:
        """(clauses, bytes) with one bit an image, for a batch from `slice_views`.

        Give the number of `images` to save time on a few. The bits past them then mean nothing.
        A line is spare after the result, for kernels that read whole lines.
        """
        height, planes, width, depth = sliced.shape
        if self._is_flat and depth == 1:
            return self._sieve.fired(sliced, images or 8)
        bits = 1 << ((images or 8 * depth) - 1).bit_length()
        if bits < _WORD_BITS:
            stacked = np.empty((height + 1) * planes * width + _RUN_LANES, np.uint32)
            _stack_rows(sliced.reshape(height, -1).view(f"u{depth}"), bits, stacked)
            sliced = stacked.view(np.uint8)[: height * planes * width * _WORD].reshape(height, planes, width, _WORD)
        count = len(self._boxes)
        fired, lines = np.empty(count * depth + LINE, np.uint8), aligned_zeros((_CLAUSE_BLOCK, LINE), np.uint8)
        tables = self._starts, self._pixels, self._flips, self._boxes, _FIRST_BYTES
        _match(sliced, bits, self._patch_rows, *tables, lines, fired)
        return fired[: count * depth].reshape(count, depth)

    @cached_property
    def _sieve(self) -> Sieve:
        clauses = self._clauses
        return Sieve(clauses.lengths, 2 * self._pixels - self._flips, clauses.live, clauses.geometry.view_bits)


@kernel
def _stack_rows(rows: Integers, bits: int, stacked: Words) -> None:
    """Gives each pixel a word: its own `bits`, then those of the pixel below, and so on."""
    height, size = rows.shape
    for y in range(height - 1, -1, -1):
        own, words, below = rows[y], stacked[y * size :], stacked[(y + 1) * size :]
        for at in range(size):
            words[at] = own[at] | below[at] << (bits & 31)


@inlined
def _conjunction(
    match: Vector, sliced: Bytes, origin: int, pixels: Integers, flips: Integers, first: int, last: int
) -> Vector:
    """What is left of `match` by the literals from `first` to `last`, folded into a line."""
    depth = sliced.shape[3]
    while True:
        stop = first + min(last - first, _UNCHECKED)
        for literal in range(first, stop):
            match &= load(sliced, origin + pixels[literal] * depth, match) ^ flips[literal]
        if stop == last or not nonzero_lanes(folded(match, LANES)):
            return folded(match, LANES)
        first = stop


@inlined
def _store_images(found: Vector, bits: int, fired: Bytes, clause: int) -> None:
    """The line holds the `bits` of several patches, which are folded together."""
    if bits == 512:
        store(fired, 64 * clause, found)
    elif bits == 256:
        store(fired, 32 * clause, folded(found, 8))
    elif bits == 128:
        store(fired, 16 * clause, folded(found, 4))
    elif bits == 64:
        store(fired, 8 * clause, folded(found, 2))
    else:
        word, half = folded(found, 1), _WORD_BITS // 2
        while half >= bits:
            word |= word >> half
            half //= 2
        store(fired, (bits + 7) // 8 * clause, word & (1 << bits) - 1)


@kernel
def _match(
    sliced: Bytes,
    bits: int,
    patch_rows: int,
    starts: Integers,
    pixels: Integers,
    flips: Integers,
    boxes: Integers,
    first_bytes: Bytes,
    lines: Bytes,
    fired: Bytes,
) -> None:
    _, planes, width, depth = sliced.shape
    line, pair, run = splat(0, LANES), splat(0, _PAIR_LANES), splat(0, _RUN_LANES)
    rows, row_bits = max(1, _WORD_BITS // bits), min(bits, _WORD_BITS)  # of each word
    for block in range(0, len(boxes), _CLAUSE_BLOCK):
        count = min(_CLAUSE_BLOCK, len(boxes) - block)
        for y in range(0, patch_rows, rows):
            for slot in range(count):
                clause = np.uint64(block + slot)
                top, bottom = max(boxes[clause, 0] - y, 0), min(boxes[clause, 1] - y, rows)
                if top >= bottom:
                    continue
                first, last, found = starts[clause], starts[clause + np.uint64(1)], line
                at = (y * planes * width + boxes[clause, 2]) * depth
                end = (y * planes * width + boxes[clause, 3]) * depth
                in_box = (1 << bottom * row_bits) - (1 << top * row_bits)
                while end - at > 2 * LINE:
                    wanted = load(first_bytes, max(0, SPARE_BYTES - (end - at)), run) & in_box
                    found |= _conjunction(wanted, sliced, at, pixels, flips, first, last)
                    at += 4 * LINE
                if end - at > LINE:
                    wanted = load(first_bytes, SPARE_BYTES - (end - at), pair) & in_box
                    found |= _conjunction(wanted, sliced, at, pixels, flips, first, last)
                elif end > at:
                    wanted = load(first_bytes, SPARE_BYTES - (end - at), line) & in_box
                    found |= _conjunction(wanted, sliced, at, pixels, flips, first, last)
                store(lines, slot * LINE, load(lines, slot * LINE, line) | found)
        for slot in range(count):
            _store_images(load(lines, slot * LINE, line), bits, fired, block + slot)
            store(lines, slot * LINE, line)
