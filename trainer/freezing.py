"""Reads the frozen clauses off a machine's automata."""

import numpy as np

from clausewright import Clauses
from clausewright.arrays import Integers, Words
from clausewright.simd import kernel, trailing_zeros

from .layout import Layout


def frozen_clauses(layout: Layout, automata: Words) -> Clauses:
    """What `Clauses.from_include` gives, in a time that follows the included literals, which are few."""
    geometry, include = layout.geometry, automata[:, -1]
    include.flags.writeable = False  # or the kernel would be compiled once more for a checkpoint's
    sizes = np.bitwise_count(include).sum(1)
    starts, literals = np.zeros(len(include) + 1, np.int64), np.empty(int(sizes.sum()) + 1, np.int32)
    boxes = np.outer(sizes > 0, np.array([0, geometry.patch_rows, 0, geometry.patch_columns], np.int16))
    _freeze(include, layout.feature_words, geometry.patch_rows - 1, geometry.position_features, starts, literals, boxes)
    return Clauses(geometry, starts, literals[: starts[-1]], boxes)


@kernel
def _freeze(
    include: Words, words: int, rows: int, positions: int, starts: Integers, literals: Integers, boxes: Integers
) -> None:
    count = 0
    for clause, box in enumerate(boxes):
        for word in range(words):
            plain, negated = np.int64(include[clause, word]), np.int64(include[clause, words + word])
            bits = plain | negated
            while bits:
                bit = trailing_zeros(bits)
                feature, bits = 32 * word + bit, bits & bits - 1
                if feature >= positions:
                    literals[count] = 2 * (feature - positions)
                    count += plain >> bit & 1
                    literals[count] = 2 * (feature - positions) + 1
                    count += negated >> bit & 1
                    continue
                side, edge = (0, feature + 1) if feature < rows else (2, feature - rows + 1)
                if plain >> bit & 1:
                    box[side] = edge
                if negated >> bit & 1:
                    box[side + 1] = min(box[side + 1], edge)
        starts[clause + 1] = count
