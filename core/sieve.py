"""Matches a flat machine on up to eight images, where a literal is one byte and vectors do not help.

Every clause is tested on the two literals that are likeliest to fail. Those that pass join a queue, and are tested a
row of eight literals at a time. No branch depends on the image.
"""

import numpy as np

from .arrays import Bits, Bytes, Integers
from .simd import LINE, kernel

_KEYS, _ROW = 2, 8
_PLACE_BITS, _SHARE_BITS = 25, 10


class Sieve:
    def __init__(self, lengths: Integers, places: Integers, live: Bits, size: int) -> None:
        """A literal's place is twice its pixel's among the view's `size`, plus 1 if it is negated."""
        count, kind = len(lengths), np.uint16 if 2 * size <= 1 << 16 else np.uint32
        ordered, starts = _unlikely_first(lengths, places, size).astype(kind), lengths.cumsum() - lengths

        def literals(clauses: Integers, numbers: Integers) -> Integers:
            """The last one repeats."""
            return ordered[starts[clauses, None] + np.minimum(numbers, lengths[clauses, None] - 1)]

        self._keys = np.tile(np.arange(_KEYS, dtype=kind), (count, 1))  # a pixel and its negation never both hold
        self._keys[live] = literals(np.flatnonzero(live), np.arange(_KEYS))
        rows = live * np.maximum(1, -((_KEYS - lengths) // _ROW))
        first_rows, clauses = rows.cumsum() - rows, np.repeat(np.arange(count), rows)
        done = _KEYS + _ROW * (np.arange(len(clauses)) - first_rows[clauses])
        self._rows = literals(clauses, done[:, None] + np.arange(_ROW))
        self._first_rows, self._clauses = first_rows.astype(np.uint32), np.append(clauses, count).astype(np.uint32)

    def fired(self, sliced: Bytes, images: int) -> Bytes:
        count = len(self._keys)
        fired, queue = np.empty(count + LINE, np.uint8), np.empty_like(self._clauses)
        tables = self._keys.ravel(), self._first_rows, self._rows.ravel(), self._clauses
        _sift(sliced.ravel(), (1 << images) - 1, *tables, np.empty(2 * sliced.size, np.uint8), queue, fired)
        return fired[:count, None]


def _unlikely_first(lengths: Integers, places: Integers, size: int) -> Integers:
    """Sorts each clause's literals. Clauses learn what is mostly true, so one that few of them share seldom is."""
    uses = np.bincount(places, minlength=2 * size).reshape(-1, 2)
    shares = (uses << _SHARE_BITS) // (uses.sum(1, keepdims=True) + 1)
    clauses = np.repeat(np.arange(len(lengths)), lengths)
    return np.sort((clauses << _SHARE_BITS | shares.ravel()[places]) << _PLACE_BITS | places) & (1 << _PLACE_BITS) - 1


@kernel
def _sift(
    pixels: Bytes,
    present: int,
    keys: Integers,
    first_rows: Integers,
    rows: Integers,
    clauses: Integers,
    truths: Bytes,
    queue: Integers,
    fired: Bytes,
) -> None:
    for pixel in range(len(pixels)):
        truths[2 * pixel], truths[2 * pixel + 1] = pixels[pixel], pixels[pixel] ^ present
    head = tail = np.uint64(0)
    for clause in range(len(first_rows)):
        match = truths[keys[_KEYS * clause]] & truths[keys[_KEYS * clause + 1]]
        fired[clause], queue[tail] = match, first_rows[clause]
        tail += np.uint64(match != 0)
    while head < tail:
        row = queue[head]
        match = fired[clauses[row]]
        for literal in range(_ROW):
            match &= truths[rows[_ROW * row + literal]]
        fired[clauses[row]], queue[tail] = match, row + 1
        head, tail = head + np.uint64(1), tail + np.uint64((match != 0) & (clauses[row + 1] == clauses[row]))
