"""What a compressed model must fit, and how many clauses of a kind do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from clausewright import Composite

from ..randomness import uniform
from .bank import NO_LITERAL, Bank, Banks, clause_count, with_weights
from .compressor import pruned
from .mirroring import with_twins
from .narrowing import Planes
from .settings import CompressionRecipe
from .simplification import frozen

ROUGHLY, _CLOSELY = 1.05, 1.003


@dataclass(frozen=True)
class Target:
    """Something that only some models fit, such as a board."""

    name: str
    """For messages. A run resumes only from one whose target had the same name."""
    fits: Callable[[Composite], bool]
    """It is also asked about made-up models, some hundreds of times."""


@dataclass(frozen=True, eq=False)
class Gauge:
    """Asks a target about models like `model` that are yet to be learned. Sizes leave out the twins."""

    target: Target
    model: Composite
    recipe: CompressionRecipe
    copies: int

    def most_like(self, banks: Banks, planes: list[Planes], fewest: int, most: int) -> int:
        """Roughly the most made-up clauses on these planes of `banks` that fit; 0 if not even `fewest` do."""
        return _largest(lambda size: self._fits(self._made_up(banks, planes, size)), fewest, most, ROUGHLY)

    def most_of(self, banks: Banks, planes: list[Planes], most: int) -> int:
        """The most clauses that fit: the best of these, and past those made-up ones."""

        def fits(size: int) -> bool:
            kept = pruned(banks, size)
            return self._fits(list(map(Bank.joined, kept, self._made_up(banks, planes, size - clause_count(kept)))))

        return _largest(fits, 1, most, _CLOSELY)

    def _fits(self, banks: Banks) -> bool:
        """With any weights. The real ones are not yet known, and a new clause's would round to nothing."""
        half, shape = 2 ** (self.recipe.bits - 1), (clause_count(banks), self.model.classes)
        weights = (2 * half * uniform(shape, "weights")).astype(np.int32) - half
        used = [bank for bank in with_weights(banks, weights) if len(bank)]
        bias = np.zeros(self.model.classes, np.int64)
        return self.target.fits(frozen(self.model, with_twins(used) if self.copies == 2 else used, bias))

    def _made_up(self, banks: Banks, planes: list[Planes], size: int) -> list[Bank]:
        """Shared out, long and boxed as the real clauses are. Random literals share less, and so cost no less."""
        ends = np.cumsum([0, *map(len, banks)]) * size // clause_count(banks)
        made = []
        for bank, own, count in zip(banks, planes, np.diff(ends).tolist(), strict=True):
            like, geometry = bank[np.arange(count) * len(bank) // max(count, 1)], bank.geometry
            width = min(self.recipe.literals, like.literals.shape[1])
            ranges = geometry.window_height * geometry.window_width, len(own), 2
            pixel, plane, negated = np.moveaxis(uniform((count, width, 3), "literals") * ranges, 2, 0).astype(np.int32)
            literals = 2 * (pixel * geometry.planes + np.array(own, np.int32)[plane]) + negated
            literals[np.arange(width) >= like.lengths[:, None]] = NO_LITERAL
            made.append(replace(like, literals=literals))
        return made


def _largest(fits: Callable[[int], bool], low: int, high: int, ratio: float) -> int:
    """The largest size from `low` to `high` that fits, to within `ratio`; 0 if `low` does not."""
    if not fits(low):
        return 0
    if high == low or fits(high):
        return high
    while high > max(low + 1, low * ratio):
        middle = max(low + 1, math.isqrt(low * high))
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
