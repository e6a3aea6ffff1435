"""Finds on which images some clauses fire, on the current GPU."""

import numpy as np

from clausewright.clauses import Clauses, decode_literals
from clausewright.views.plain import Array

from .launching import BitKernel, upload


class GpuMatcher:
    def __init__(self, match: BitKernel, clauses: Clauses) -> None:
        geometry = clauses.geometry
        row, column, plane, negated = decode_literals(geometry, clauses.literals)
        literals = 2 * ((plane * geometry.height + row) * geometry.width + column) + negated
        tables = clauses.starts.astype(np.int64), literals.astype(np.uint32), clauses.boxes.astype(np.int32)
        self._match, self._count, self._tables = match, len(clauses), [upload(table) for table in tables]

    def fill(self, lines: Array, fired: Array, first_word: int = 0, first_clause: int = 0) -> None:
        """From a `Viewer`'s lines to part of `fired`, which is shaped (batches, clauses, 64)."""
        width, words = lines.shape[2], lines.shape[3] // 4
        sizes = self._count, words, width, first_word, first_clause, fired.shape[1]
        self._match(self._count * 32 * -(-words // 32), (lines, *self._tables, fired), *sizes)
