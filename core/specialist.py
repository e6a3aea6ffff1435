"""One frozen machine: a view, clauses and integer weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Bits, Integers, Shape, describe_shape
from .clauses import Clauses
from .errors import require
from .views import View


@dataclass(frozen=True, eq=False)
class Specialist:
    """Its class sums add the weights of the clauses that fire on its view of an image.

    With `owners`, clause j gives `weights[j]` to class `owners[j]` alone (the classic machine).
    Without, `weights` is shaped (clauses, classes) and each clause votes for every class.
    """

    name: str
    view: View
    clauses: Clauses
    weights: Integers
    owners: Integers | None = None
    multiplier: int = 1
    """Scales its class sums in the composite's vote."""
    sum_range: int | None = None
    """The paper's α: its largest class sum minus its smallest, on training images."""
    settings: dict[str, Any] = field(default_factory=dict)
    """How it was trained. Nothing computes with it."""

    def __post_init__(self) -> None:
        self.view.check_fitted()
        weights, owners = self.weights, self.owners
        require(
            weights.dtype.kind == "i"
            and weights.ndim == (2 if owners is None else 1)
            and len(weights) == len(self.clauses)
            and (owners is None or (owners.dtype.kind == "i" and owners.shape == weights.shape)),
            f"specialist {self.name!r} needs signed integer weights: one and an owner for each clause, "
            "or a row of them for each clause",
        )
        require(
            weights.min(initial=0) >= -(2**31) and weights.max(initial=0) < 2**31,
            f"specialist {self.name!r} has a weight that does not fit 32 bits",
        )
        require(1 <= self.multiplier < 2**31, f"multiplier {self.multiplier} must be from 1 to 2^31 − 1")
        require(self.sum_range is None or self.sum_range >= 0, f"sum range {self.sum_range} is negative")

    @property
    def voting(self) -> Bits:
        """Which clauses can change a class sum: those that can fire, and have a weight."""
        return self.clauses.live & self.weights.reshape(len(self.clauses), -1).any(1)

    def check_view_shape(self, shape: Shape) -> None:
        expected = self.clauses.geometry.shape
        require(
            shape == expected,
            f"view {self.view.name!r} gives {describe_shape(shape)} bits, but the clauses of "
            f"specialist {self.name!r} are for {describe_shape(expected)}",
        )

    def sum_bounds(self, classes: int) -> tuple[Integers, Integers]:
        """The least and the greatest sum that each class could get, before the multiplier."""
        live = self.clauses.live

        def totals(weights: Integers) -> Integers:
            if self.owners is None:
                return weights[live].sum(0, dtype=np.int64)
            sums = np.zeros(classes, np.int64)
            np.add.at(sums, self.owners[live], weights[live].astype(np.int64))
            return sums

        return totals(np.minimum(self.weights, 0)), totals(np.maximum(self.weights, 0))
