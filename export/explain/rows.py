"""What the page shows of compression and of hardware, as plain rows that need neither the trainer nor the cores."""

from typing import Protocol

import msgspec
import numpy as np


class Size(Protocol):
    """A point of the size curve, such as compression's `SizePoint`."""

    @property
    def clauses(self) -> int: ...
    @property
    def literals(self) -> int: ...
    @property
    def train_accuracy(self) -> float: ...
    @property
    def test_accuracy(self) -> float | None: ...


class Resource(msgspec.Struct, frozen=True):
    name: str
    used: int
    room: int


class Budget(msgspec.Struct, frozen=True):
    """What limits a model's size on a board, and how much of it models of some sizes take."""

    unit: str
    """Such as "bytes of flash"."""
    limit: int
    costs: tuple[tuple[int, int, float], ...]
    """The clauses, literals and cost of two or more models, from the smallest."""
    remark: str = ""
    """A sentence about the limit."""

    def cost(self, size: Size) -> int:
        """The mean of two interpolations, by clauses and by literals. Past the largest model, the slope goes on."""
        *counts, costs = np.array(self.costs).T
        estimates = [
            np.interp(count, known, costs)
            + max(0, count - known[-1]) * (costs[-1] - costs[-2]) / max(1, known[-1] - known[-2])
            for count, known in zip((size.clauses, size.literals), counts, strict=True)
        ]
        return max(1, round(sum(estimates) / 2))


class Hardware(msgspec.Struct, frozen=True):
    title: str
    source: str
    """A sentence that says whether the figures were measured or estimated."""
    resources: tuple[Resource, ...]
    facts: tuple[tuple[str, str], ...]
    """Each is a label and its value."""
    budget: Budget | None = None
    """Without one, the size curve is in clauses."""
    refusal: str | None = None
    """Why the model does not fit, if it does not."""
    estimated: bool = False
