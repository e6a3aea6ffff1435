"""Finds on which images clauses fire, where on an image they match, and what they then vote."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clausewright import Clauses, Specialist
from clausewright.arrays import Bits, Bytes, Images, Integers
from clausewright.clauses import decode_literals
from clausewright.parallel import batches
from clausewright.views import View

_BATCH = 64
_CHUNK_CLAUSES, _CHUNK_VALUES = 8192, 1 << 22


class ClauseId(NamedTuple):
    specialist: int
    clause: int


def take(clauses: Clauses, chosen: Integers) -> Clauses:
    firsts = clauses.starts[chosen]
    lengths = clauses.starts[chosen + 1] - firsts
    starts = np.concatenate([[0], lengths.cumsum()])
    literals = clauses.literals[np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])]
    return Clauses(clauses.geometry, starts, literals, clauses.boxes[chosen])


def chunks(chosen: Integers, values_each: int) -> Iterator[Integers]:
    """So few clauses at a time that memory does not grow with the model."""
    return (chosen[part] for part in batches(len(chosen), max(1, min(_CHUNK_CLAUSES, _CHUNK_VALUES // values_each))))


def votes_of(specialist: Specialist, chosen: Integers, classes: Integers) -> Integers:
    """(chosen, classes): what each clause adds to each class sum when it fires."""
    weights = specialist.weights[chosen].astype(np.int64) * specialist.multiplier
    if specialist.owners is None:
        return weights[:, classes]
    return weights[:, None] * (specialist.owners[chosen, None] == classes)


class Seen:
    """Some images, through one view."""

    def __init__(self, view: View, images: Images) -> None:
        from clausewright.inference import slice_views  # Numba is slow to import, and only images need it

        self._count = len(images)
        self._sliced = [slice_views([view], images[batch])[0] for batch in batches(len(images), _BATCH)]

    def packed(self, clauses: Clauses) -> Bytes:
        """(clauses, bytes), with a bit for each image on which the clause fires."""
        from clausewright.matching import Matcher

        return np.concatenate(list(map(Matcher(clauses).fired, self._sliced)), axis=1)

    def fired(self, clauses: Clauses) -> Bits:
        return np.unpackbits(self.packed(clauses), axis=1, count=self._count, bitorder="little").view(np.bool_)

    def planes(self, image: int) -> Bits:
        batch, place = divmod(image, _BATCH)
        return (self._sliced[batch][..., place // 8] >> place % 8 & 1).view(np.bool_).transpose(1, 0, 2)


def matches(clauses: Clauses, planes: Bits) -> Bits:
    """(clauses, patch rows, patch columns): the patches of one image that each clause matches."""
    geometry, lengths = clauses.geometry, clauses.lengths
    size, count = (geometry.patch_rows, geometry.patch_columns), geometry.patch_rows * geometry.patch_columns
    codes, uses = np.unique(clauses.literals, return_inverse=True)
    row, column, plane, negated = decode_literals(geometry, codes)
    holds = sliding_window_view(planes, size, axis=(1, 2))[plane, row, column] ^ negated[:, None, None]
    table = np.packbits(holds.reshape(len(codes), count), axis=1)
    found = np.full((len(clauses), table.shape[1]), 255, np.uint8)
    for rank in range(lengths.max()):
        longer = np.flatnonzero(lengths > rank)
        found[longer] &= table[uses[clauses.starts[longer] + rank]]
    top, bottom, left, right = clauses.boxes.T[:, :, None, None]
    y, x = np.arange(size[0])[:, None], np.arange(size[1])
    allowed = ((top <= y) & (y < bottom)) & ((left <= x) & (x < right))
    return np.unpackbits(found, axis=1, count=count).view(np.bool_).reshape(-1, *size) & allowed
