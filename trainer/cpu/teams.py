"""Threads that share one class's clauses, where there are more threads than classes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from clausewright.arrays import Words

from .kernel import walk
from .meeting import MOST_MEMBERS, SPINS_A_MILLISECOND
from .structures import Scratch

_MEETING_CLAUSES = 150  # a meeting, with the wait for the slowest, takes as long as a step of so many clauses
_TURN_MILLISECONDS = 100  # roughly


def team_size(threads: int, classes: int, clauses_per_class: int) -> int:
    """The threads for one class that should finish an epoch soonest."""

    def speed(members: int) -> float:
        return min(classes, threads // members) / (clauses_per_class / members + _MEETING_CLAUSES * (members > 1))

    return max(range(1, min(threads, MOST_MEMBERS) + 1), key=speed)


class Team:
    """Its members spin while they wait for each other, which pays only while each has a core.

    So they give up when one is late. If that keeps happening, the first goes on alone for ever longer.
    """

    def __init__(self, scratches: list[Scratch], clauses_per_class: int, turn_steps: int) -> None:
        self._scratches, self._clauses = scratches, clauses_per_class
        self._helpers: ThreadPoolExecutor | None = None
        self._worthwhile_steps = -(-turn_steps // 16)
        self._patience = SPINS_A_MILLISECOND * (1 + _TURN_MILLISECONDS // turn_steps)
        self._penalty = self._steps_alone = 0

    def walk(self, first: int, steps: Words, *shared: object) -> int:
        """Takes some of `steps` with the class whose clauses start at `first`, and gives how many."""
        if self._steps_alone or len(self._scratches) == 1:
            taken = self._walk(1, first, steps[: self._steps_alone or None], shared)
            self._steps_alone = max(0, self._steps_alone - taken)
            return taken
        taken = self._walk(len(self._scratches), first, steps, shared)
        if taken < min(len(steps), self._worthwhile_steps):
            self._steps_alone, self._penalty = self._penalty, 2 * self._penalty + self._worthwhile_steps
        else:
            self._penalty //= 4
        return taken

    def close(self) -> None:
        """Ends the helpers' threads, until the next `walk`."""
        if self._helpers:
            self._helpers.shutdown()
            self._helpers = None

    def _walk(self, members: int, first: int, steps: Words, shared: tuple[object, ...]) -> int:
        meetings, half = np.zeros(len(steps), np.int64), self._clauses // 2

        def walk_share(member: int) -> int:
            # The positive and the negative clauses get different feedback, so each member has some of both.
            start, end = half * member // members, half * (member + 1) // members
            share = np.array([[first + start, end - start], [first + half + start, end - start]])
            return walk(share, meetings, members, self._patience, steps, *shared, self._scratches[member])

        self._helpers = self._helpers or ThreadPoolExecutor(len(self._scratches))
        others = self._helpers.map(walk_share, range(1, members))
        return min([walk_share(0), *others])
