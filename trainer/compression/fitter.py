"""Keeps a compression within a target, from the choice of views to the finished model."""

from dataclasses import replace
from pathlib import Path

from clausewright import Composite
from clausewright.console import Console
from clausewright.container import FileFormat
from clausewright.errors import require
from clausewright.parallel import no_progress
from clausewright.views import StreamingView

from ..devices import Worker
from .bank import Bank, Banks, clause_count
from .compressor import Compressor
from .narrowing import Planes, narrowed, widened
from .refit import Fit
from .schedule import Sizing, Step, trim
from .selection import Selection, Selector
from .simplification import simplified
from .target import Gauge, Target

SELECTION_FORMAT = FileFormat("selection", 1, Selection)
_LEAST_CUT = 0.002


class Fitter:
    """Clauses are learned on views that have only the chosen planes, and get their whole views back when frozen."""

    def __init__(
        self,
        target: Target,
        banks: Banks,
        compressor: Compressor,
        worker: Worker,
        seed: int,
        path: Path | None,
        console: Console,
    ) -> None:
        """The selection is kept at `path`, for a run that resumes."""
        self._compressor, self._seed, self._whole = compressor, seed, {bank.name: bank for bank in banks}
        self._gauge = Gauge(target, compressor.model, compressor.recipe, compressor.copies)
        if path and path.exists():
            with SELECTION_FORMAT.read(path) as (self.selection, _):
                self._check_selection()
        else:
            console.say(f"Choosing what to keep for {target.name}.")
            self.selection = Selector(banks, self._gauge, compressor.most_learned).select(
                compressor, worker, console, seed
            )
            if path:
                SELECTION_FORMAT.write(path, self.selection, {})
        self._planes = {share.name: share.planes for share in self.selection.shares if share.planes}

    def _check_selection(self) -> None:
        shares = self.selection.shares
        sound = [share.name for share in shares] == [name for name, bank in self._whole.items() if len(bank)]
        for share in shares if sound else ():
            bank = self._whole[share.name]
            planes = tuple(plane for plane in range(bank.geometry.planes) if plane in share.planes)
            divisible = isinstance(bank.view, StreamingView) or len(planes) in (0, share.all_planes)
            sound &= share.planes == planes and share.all_planes == bank.geometry.planes and divisible
        require(
            sound
            and any(share.planes for share in shares)
            and 1 <= self.selection.size <= self._compressor.most_learned,
            "it belongs to another compression; delete it",
        )

    def chosen_banks(self) -> list[Bank]:
        channels = self._compressor.model.image_shape[2]
        banks = [narrowed(self._whole[name], planes, channels) for name, planes in self._planes.items()]
        return simplified(banks, channels)[0]

    def resized(self, step: Step, fit: Fit) -> Step:
        """Real clauses are not quite the made-up ones that the plan was measured with."""
        if step.sizing is Sizing.PLANNED:
            return step
        count = clause_count(fit.banks)
        if step.sizing is Sizing.MEASURED:
            count = self._room(fit, self._compressor.most_learned if step.grow else count)
        return replace(step, size=max(1, count))

    def finished(self, fit: Fit) -> tuple[Composite, Fit]:
        """Prunes on, in ever larger cuts, until the very model that is frozen fits."""
        cut = _LEAST_CUT
        while not self._gauge.target.fits(model := self._compressor.freeze(self._declared(fit))):
            count = clause_count(fit.banks)
            size = self._room(fit, count - max(1, int(cut * count)))
            fit, cut = self._compressor.take(fit, trim(size), no_progress, self._seed, "trim", size), min(2 * cut, 0.5)
        return model, fit

    def _room(self, fit: Fit, most: int) -> int:
        banks = self._declared(fit).banks
        planes: list[Planes] = [
            tuple(range(bank.geometry.planes)) if self.selection.redeclared else self._planes[bank.name]
            for bank in banks
        ]
        size = self._gauge.most_of(banks, planes, most) if most > 0 and clause_count(banks) else 0
        require(size, f"no clause that was learned fits {self._gauge.target.name}; ask for less")
        return size

    def _declared(self, fit: Fit) -> Fit:
        if self.selection.redeclared:
            return fit
        return replace(
            fit, banks=[widened(bank, self._planes[bank.name], self._whole[bank.name]) for bank in fit.banks]
        )
