"""What to compress a model to, and how hard to try."""

import msgspec

from clausewright.errors import require
from clausewright.limits import MAX_CLAUSES, check_counts

from ..augmentation import AugmentationLike
from ..balance import Priors

MAX_LITERALS = 64


class CompressionRecipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`docs/compression.md` gives the method."""

    clauses: int | None = None
    """The most in all. By default, as many as the model has."""
    bits: int = 4
    literals: int = 12
    """The most in a clause."""
    rounds: int = 16
    refine: bool = True
    twins: bool = False
    """Whether half of the clauses are mirror images of the others, where mirroring is allowed."""
    augment: AugmentationLike = "auto"
    priors: Priors = "equal"

    def __post_init__(self) -> None:
        require(
            self.clauses is None or 1 <= self.clauses <= MAX_CLAUSES,
            f"clauses is {self.clauses}; use 1 to {MAX_CLAUSES:,}",
        )
        require(2 <= self.bits <= 8, f"bits is {self.bits}; use 2 to 8")
        require(1 <= self.literals <= MAX_LITERALS, f"literals is {self.literals}; use 1 to {MAX_LITERALS}")
        require(self.rounds >= 1, f"rounds is {self.rounds}; use 1 or more")
        check_counts(rounds=self.rounds)
