"""The literals of the clauses that can change a class sum, with those likeliest to be false first."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clausewright import Specialist
from clausewright.arrays import Integers
from clausewright.clauses import PixelLiterals, decode_literals

from .sheets import Sheet, Sheets


def clauses_to_test(specialist: Specialist) -> Integers:
    """Those that may or may not fire, and have a vote."""
    return np.flatnonzero(specialist.voting & (specialist.clauses.lengths > 0))


@dataclass(frozen=True, eq=False)
class Literals:
    sheet: Sheet
    places: list[int]
    """Of the planes that are used, in the sheet. The literals count planes along this list."""
    lengths: Integers
    pixels: PixelLiterals
    """Clause after clause."""

    @classmethod
    def of(cls, specialist: Specialist, clauses: Integers, sheets: Sheets, shortest: int = 1) -> Self:
        """For these of its clauses, in this order. One with fewer literals than `shortest` repeats some."""
        geometry, own_lengths = specialist.clauses.geometry, specialist.clauses.lengths[clauses].astype(np.int64)
        lengths = np.maximum(own_lengths, shortest)
        owner = np.repeat(np.arange(len(clauses)), lengths)
        within = (np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]) % own_lengths[owner]
        codes = specialist.clauses.literals[specialist.clauses.starts[clauses][owner] + within].astype(np.int64)
        row, column, plane, negated = decode_literals(geometry, codes)
        density = np.array(sheets.densities(specialist))[plane]
        # Where the levels tell nothing: training includes a literal that is mostly true more than its negation.
        uses = np.bincount(codes, minlength=2 * geometry.pixel_features)
        favour = (uses[codes] + 1) / (uses[codes] + uses[codes ^ 1] + 2)
        chance = np.where(negated, 1 - density, density) + favour / 16
        order = np.argsort(owner << 16 | (chance * 2**15).astype(np.int64), kind="stable")
        used = np.flatnonzero(np.bincount(plane))
        pixels = PixelLiterals(row[order], column[order], np.searchsorted(used, plane[order]), negated[order])
        return cls(*sheets.place(specialist, used), lengths, pixels)

    @property
    def starts(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.lengths)])
