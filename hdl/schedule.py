"""Plans the order in which a specialist's weights are added."""

from dataclasses import dataclass

import numpy as np

from clausewright import Specialist
from clausewright.arrays import Bits, Integers

MAX_LANES = 256


@dataclass(frozen=True, eq=False)
class Schedule:
    """Class after class, a step a clock. In a step, lane k adds `weights[step, k]` if clause
    `lanes[k][turns[step]]` fired.
    """

    lanes: list[list[int]]
    turns: Integers
    weights: Integers
    class_ends: Integers
    """The last step of each class."""

    @property
    def steps(self) -> int:
        return len(self.turns)

    @property
    def clauses(self) -> list[int]:
        """Lane after lane."""
        return [clause for lane in self.lanes for clause in lane]


def voting_clauses(specialist: Specialist) -> Bits:
    """The clauses that can change a class sum. No other is built."""
    return specialist.clauses.live & specialist.weights.reshape(len(specialist.clauses), -1).any(1)


def plan_votes(specialist: Specialist, classes: int, budget: int) -> Schedule:
    """The schedule with the fewest lanes that takes at most `budget` steps, or else that with `MAX_LANES`."""
    clauses = np.flatnonzero(voting_clauses(specialist))
    # Each vote is a class, a place in `clauses` and a weight, sorted by class and then place.
    if specialist.owners is None:
        owners, places = np.nonzero(specialist.weights[clauses].T)
        weights = specialist.weights[clauses[places], owners]
    else:
        clauses = clauses[np.argsort(specialist.owners[clauses], kind="stable")]
        owners, places = specialist.owners[clauses].astype(np.int64), np.arange(len(clauses))
        weights = specialist.weights[clauses]
    # A class that gets no vote still needs a step, to give its sum.
    silent = np.setdiff1d(np.arange(classes), owners)
    at = np.searchsorted(owners, silent)
    owners, places, weights = (
        np.insert(owners, at, silent),
        np.insert(places, at, 0),
        np.insert(weights, at, 0),
    )

    most = max(1, min(MAX_LANES, len(clauses)))
    for lanes in range(min(most, -(-len(weights) // budget)), most + 1):
        turns, lane = np.divmod(places, lanes)
        opens_step = (np.diff(owners, prepend=-1) != 0) | (np.diff(turns, prepend=-1) != 0)
        if opens_step.sum() <= budget:
            break
    step = np.cumsum(opens_step) - 1
    table = np.zeros((step[-1] + 1, lanes), np.int64)
    table[step, lane] = weights
    class_ends = step[np.searchsorted(owners, np.arange(classes), side="right") - 1]
    return Schedule([clauses[k::lanes].tolist() for k in range(lanes)], turns[opens_step], table, class_ends)
