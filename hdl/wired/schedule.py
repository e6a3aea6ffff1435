"""Plans the order in which the weights are added."""

from dataclasses import dataclass

import numpy as np

from clausewright import Composite
from clausewright.arrays import Integers

from ..votes import class_weights, scaled_weights

MAX_LANES = 256
EMPTY = -1


@dataclass(frozen=True, eq=False)
class Schedule:
    """Class after class, `turns` steps each. In a step, lane k adds `weights[step, k]` if the clause at the head
    of ring k fired, and every ring turns by one place.
    """

    rings: Integers
    """(places, lanes) of clauses, numbered through all specialists' voting clauses, or `EMPTY`."""
    weights: Integers
    """With the specialists' multipliers in them."""
    turns: int

    @property
    def steps(self) -> int:
        return len(self.weights)

    @property
    def lanes(self) -> int:
        return self.rings.shape[1]


def clauses_a_class(model: Composite) -> int:
    """How many clauses the voter goes through for each class."""
    owners = _owners(model)
    if owners is None:
        return sum(int(specialist.voting.sum()) for specialist in model.specialists)
    return int(np.bincount(owners, minlength=1).max())


def plan_votes(model: Composite, budget: int) -> Schedule:
    """The schedule with the fewest lanes that takes at most `budget` steps, or else the quickest one."""
    classes, count, owners = model.classes, max(1, clauses_a_class(model)), _owners(model)
    turns = -(-count // min(MAX_LANES, -(-count // max(1, budget // classes))))
    lanes = -(-count // turns)
    rings: Integers
    if owners is None:  # the rings go round once for each class
        weights = np.concatenate([class_weights(each, each.voting, classes) for each in model.specialists])
        rings = np.full(turns * lanes, EMPTY)
        rings[: len(weights)] = np.arange(len(weights))
        rings = rings.reshape(lanes, turns).T
        table = np.vstack([weights, np.zeros((1, classes), np.int64)])[rings].transpose(2, 0, 1)
    else:
        order = np.argsort(owners, kind="stable")
        rings = np.full((classes, turns * lanes), EMPTY)
        rings[owners[order], np.arange(len(order)) - np.searchsorted(owners[order], owners[order])] = order
        rings = rings.reshape(-1, lanes)
        table = np.concatenate([*(scaled_weights(each, each.voting) for each in model.specialists), [0]])[rings]
    return Schedule(rings, table.reshape(-1, lanes), turns)


def _owners(model: Composite) -> Integers | None:
    """Each voting clause's class, if every clause has just one."""
    owners = [each.owners[each.voting] for each in model.specialists if each.owners is not None]
    return np.concatenate(owners).astype(np.int64) if len(owners) == len(model.specialists) else None
