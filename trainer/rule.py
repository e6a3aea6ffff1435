"""The settings of the learning rule."""

import msgspec

from clausewright.errors import require

MAX_T = 1 << 30
MAX_S = 1000


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`docs/training.md` gives the rule in full."""

    clauses_per_class: int
    T: int
    """The class sum at which a class stops learning from an example."""
    s: float
    """Specificity: an automaton forgets with probability 1/s."""
    weighted: bool = True
    boosted: bool = True
    budget: int = 32
    """A clause with more literals than this only forgets. 0 means no budget."""
    drop: float = 0.0
    """The fraction of clauses left out of each epoch."""

    def __post_init__(self) -> None:
        require(
            self.clauses_per_class >= 2 and self.clauses_per_class % 2 == 0,
            f"clauses_per_class is {self.clauses_per_class}; half vote for and half against, "
            "so use an even number from 2",
        )
        require(1 <= self.T <= MAX_T, f"T is {self.T}; use 1 to {MAX_T:,}")
        require(1 <= self.s <= MAX_S, f"s is {self.s}; use 1 to {MAX_S:,}")
        require(self.budget >= 0, f"budget is {self.budget}; use a number of literals, or 0 for no budget")
        require(0 <= self.drop < 1, f"drop is {self.drop}; use a fraction from 0 up to, but not, 1")

    def most_literals(self, literals: int) -> int:
        """The budget, for a window that has `literals` in all."""
        return min(self.budget or literals, literals)
