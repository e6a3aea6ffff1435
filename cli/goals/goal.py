"""What every kind of board offers to the commands."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import to_builtins

from clausewright import ClausewrightError, Composite
from clausewright.arrays import Bytes
from clausewright.console import Console

from ..command import Report
from ..reports import table

if TYPE_CHECKING:
    from clausewright.export.explain import Hardware
    from clausewright.trainer import Target
    from clausewright.trainer.compression.selection import Selection


class Made(NamedTuple):
    report: Report
    hardware: "Hardware"
    """The same, for the page."""


class Allowance(NamedTuple):
    """What a failed build showed that the cost model must leave."""

    most_luts: int | None = None
    haste: float = 1.0
    """A core must be this many times as quick as the rate needs, as its clock may turn out slower."""


class ShortfallError(ClausewrightError):
    """The build failed, and a more modest design may not."""

    def __init__(self, message: str, allowance: Allowance) -> None:
        super().__init__(message)
        self.allowance = allowance


@dataclass(frozen=True, kw_only=True)
class Goal(ABC):
    min_rate: float | None = None
    through_link: bool = False
    """Whether `min_rate` is what a host gets, and not only what the core could give."""
    will_be_unsure: bool = False
    """Whether to leave room for a margin that is still to be fitted."""
    allowance: Allowance = field(default_factory=Allowance)

    @property
    def name(self) -> str:
        """It tells checkpoints apart, so it names all that is asked."""
        rate = f" at {self.min_rate:,.10g} images a second" if self.min_rate else ""
        return f"the {self._describe()}{rate}{', with a margin' * self.will_be_unsure}"

    @property
    def target(self) -> "Target":
        from clausewright.trainer import Target

        return Target(self.name, lambda model: self.fits(replace(model, margin=1) if self.will_be_unsure else model))

    def report(self, model: Composite, selection: "Selection") -> Report:
        """What compression kept, and what that should cost."""
        clauses, cost = {each.name: len(each.clauses) for each in model.specialists}, self._estimate(model)
        rows = [
            (share.name, "kept", f"{len(share.planes)} of {share.all_planes}", f"{clauses.get(share.name, 0):,}")
            if share.planes
            else (share.name, f"left out: {share.reason}", "", "")
            for share in selection.shares
        ]
        lines = [
            *table(("Specialist", "", "Planes", "Clauses"), rows, text_columns=2),
            "",
            *["No view fits whole, so these have only their chosen planes."] * selection.redeclared,
            *cost.lines,
        ]
        return Report(cost.fields | {"selection": to_builtins(selection.shares)}, lines)

    @property
    @abstractmethod
    def files(self) -> list[str]:
        """The names that `build` may write."""

    @abstractmethod
    def fits(self, model: Composite) -> bool: ...

    @abstractmethod
    def check_possible(self, least: Composite, console: Console) -> None:
        """Refuses, before any training, what even the `least` model on this input could not do, or no tool here."""

    @abstractmethod
    def verify(self, model: Composite, inputs: Bytes, console: Console) -> Report:
        """Checks the design that `build` makes."""

    @abstractmethod
    def build(self, model: Composite, work: Path, destination: Path, console: Console) -> Made:
        """Writes in `work`, and reports the files as they will be in `destination`."""

    @abstractmethod
    def _describe(self) -> str: ...

    @abstractmethod
    def _estimate(self, model: Composite) -> Report: ...
