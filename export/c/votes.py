"""What a clause adds to the class sums when it fires."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clausewright import Specialist
from clausewright.arrays import Integers

from .tables import Table


@dataclass(frozen=True, eq=False)
class Votes:
    most_unrolled: ClassVar = 16

    tables: dict[str, Table]
    multiplier: int
    nibbles: bool
    """Two classes' weights share a byte, each plus 8."""
    per_clause: int
    """The items of `weights` that a clause has."""

    @staticmethod
    def of(specialist: Specialist, clauses: Integers) -> "Votes":
        """For these of its clauses, in this order."""
        weights = specialist.weights[clauses].astype(np.int64)
        if specialist.owners is not None:
            tables = {"weights": Table(weights), "owners": Table(specialist.owners[clauses])}
            return Votes(tables, specialist.multiplier, False, 1)
        nibbles = bool(weights.min() >= -8 and weights.max() < 8)
        if nibbles:
            raised = np.pad(weights + 8, ((0, 0), (0, weights.shape[1] % 2)))
            weights = raised[:, ::2] | raised[:, 1::2] << 4
        return Votes({"weights": Table(weights)}, specialist.multiplier, nibbles, weights.shape[1])
