"""Clauses on a single patch, tested in rounds.

Each round tests the next few literals of the clauses that are still true, and lists those that stay so. It does that
without a branch, since no processor can predict which clauses are true. The longest clauses come first, so those that
have passed all their rounds are at the end of the list.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clausewright import Specialist
from clausewright.arrays import Integers

from .literals import Literals
from .sheets import Sheet, Sheets
from .tables import WORD, WORD_BITS, Array, Integer, Table
from .votes import Votes

_BYTE = Integer(1, signed=False)
_MOST_BYTES = 4096  # of literals' values; a byte is quicker to test than a bit


@dataclass(frozen=True, eq=False)
class Flat:
    kind: ClassVar = "flat"
    per_round: ClassVar = 4
    batch: ClassVar = 256
    """The clauses that go through the rounds together, so that the list is short."""

    sheet: Sheet
    planes: int
    in_bytes: bool
    values: Array
    """Of every feature, and then of their negations."""
    lengths: Integers
    tables: dict[str, Table]
    votes: Votes

    @staticmethod
    def of(specialist: Specialist, clauses: Integers, sheets: Sheets) -> "Flat":
        clauses = clauses[np.argsort(-specialist.clauses.lengths[clauses].astype(np.int64), kind="stable")]
        literals = Literals.of(specialist, clauses, sheets)
        sheet, planes, lengths = literals.sheet, len(literals.places), literals.lengths
        in_bytes = 2 * planes * sheet.height * sheet.width <= min(_MOST_BYTES, int(lengths.sum()))
        pitch, rows = sheet.width if in_bytes else sheet.row_words * WORD_BITS, 2 * planes * sheet.height
        row, column, plane, negated = literals.pixels
        codes = ((negated * planes + plane) * sheet.height + row) * pitch + column
        tested = np.searchsorted(-lengths, -np.arange(0, lengths[0], Flat.per_round))
        rounds = np.repeat(np.arange(len(tested)), tested)
        clause = np.arange(len(rounds)) - (np.cumsum(tested) - tested)[rounds]
        # A clause's last literal is repeated to fill its last round.
        within = np.minimum(rounds[:, None] * Flat.per_round + np.arange(Flat.per_round), lengths[clause, None] - 1)
        tables = {
            "planes": Table(np.multiply(literals.places, sheet.plane_words)),
            "round_clauses": Table(np.append(tested, 0)),
            "literals": Table(codes[literals.starts[clause, None] + within]),
        }
        values = Array(_BYTE, rows * pitch) if in_bytes else Array(WORD, rows * sheet.row_words)
        return Flat(sheet, planes, in_bytes, values, lengths, tables, Votes.of(specialist, clauses))

    @property
    def scratch(self) -> dict[str, Array]:
        return {"values": self.values, "passed": Array(_BYTE, min(self.batch, len(self.lengths)))}
