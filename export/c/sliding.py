"""Clauses on a sliding window, tested on a tile of patches at a time.

A tile's patches are a few words. Narrow rows lie side by side in lanes: word i has the rows i, i + `words`, and so on.
For each tile, every plane is first copied at each sideways shift, plain and negated. A literal is then only a place in
those copies, and one row down is one word on. A word is dropped once no patch is left, and a clause once it has fired.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clausewright import Geometry, Specialist
from clausewright.arrays import Integers

from .literals import Literals
from .sheets import Sheet, Sheets
from .tables import WORD, WORD_BITS, Array, Table, ceiling
from .votes import Votes

_MOST_WORDS = 8  # more take more RAM and code, and are hardly quicker


@dataclass(frozen=True)
class Tiling:
    geometry: Geometry
    lanes: int
    words: int

    @staticmethod
    def of(geometry: Geometry) -> "Tiling":
        lanes = max(1, WORD_BITS // geometry.width)
        tiles = ceiling(geometry.patch_rows, lanes * _MOST_WORDS)
        words = ceiling(geometry.patch_rows, lanes * tiles)
        return Tiling(geometry, min(lanes, ceiling(geometry.patch_rows, words)), words)

    @property
    def rows(self) -> int:
        return self.lanes * self.words

    @property
    def columns(self) -> int:
        return min(self.geometry.patch_columns, WORD_BITS)

    @property
    def down(self) -> int:
        return ceiling(self.geometry.patch_rows, self.rows)

    @property
    def across(self) -> int:
        return ceiling(self.geometry.patch_columns, WORD_BITS)

    @property
    def depth(self) -> int:
        """The words in one copy of a plane."""
        return self.words + self.geometry.window_height - 1

    def rows_from(self) -> Integers:
        """Item `rows` − r + i has the patches of word i that are in row r of the tile or below."""
        lanes = np.arange(self.lanes)
        below = np.arange(-self.rows, self.words)[:, None] + lanes * self.words >= 0
        return below @ ((1 << self.columns) - 1 << lanes * self.geometry.width)

    def columns_from(self) -> Integers:
        """Item c has the patches of any word that are in column c of the tile or right of it."""
        every_lane = sum(1 << lane * self.geometry.width for lane in range(self.lanes))
        return ((1 << self.columns) - (1 << np.arange(self.columns + 1))) * every_lane


@dataclass(frozen=True, eq=False)
class Sliding:
    kind: ClassVar = "sliding"
    leading: ClassVar = 3
    """The literals that are ANDed before the first look at whether any patch is left."""

    tiling: Tiling
    sheet: Sheet
    planes: int
    groups: int
    """Runs of clauses whose boxes have the same rows."""
    lengths: Integers
    boxes: Integers
    tables: dict[str, Table]
    votes: Votes

    @staticmethod
    def of(specialist: Specialist, clauses: Integers, sheets: Sheets) -> "Sliding":
        geometry, boxes = specialist.clauses.geometry, specialist.clauses.boxes.astype(np.int64)
        clauses = clauses[np.lexsort((specialist.clauses.lengths[clauses], boxes[clauses, 1], boxes[clauses, 0]))]
        tiling, boxes = Tiling.of(geometry), boxes[clauses]
        literals = Literals.of(specialist, clauses, sheets, Sliding.leading)
        row, column, plane, negated = literals.pixels
        firsts = np.flatnonzero(np.diff(boxes[:, :2], axis=0, prepend=-1).any(1))
        tables = {
            "planes": Table(np.multiply(literals.places, literals.sheet.plane_words)),
            "rows_from": Table(tiling.rows_from()),
            "columns_from": Table(tiling.columns_from()),
            "group_rows": Table(boxes[firsts, :2]),
            "group_clauses": Table(np.append(firsts, len(clauses))),
            "group_literals": Table(literals.starts[firsts]),
            "clauses": Table(np.column_stack([literals.lengths, boxes[:, 2:]])),
            "literals": Table(((plane * geometry.window_width + column) * 2 + negated) * tiling.depth + row),
        }
        votes = Votes.of(specialist, clauses)
        return Sliding(
            tiling, literals.sheet, len(literals.places), len(firsts), literals.lengths, boxes, tables, votes
        )

    @property
    def scratch(self) -> dict[str, Array]:
        tiling = self.tiling
        copies = {"copies": Array(WORD, self.planes * tiling.geometry.window_width * 2 * tiling.depth)}
        fired = {"fired": Array(WORD, ceiling(len(self.lengths), WORD_BITS))}
        return copies | fired if tiling.down * tiling.across > 1 else copies
