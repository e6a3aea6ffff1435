"""Chooses the specialists and the planes that make the best use of a target's room."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from msgspec import structs

from clausewright import Composite
from clausewright.console import Console
from clausewright.container import FileFormat
from clausewright.errors import ClausewrightError, require
from clausewright.parallel import no_progress
from clausewright.views import StreamingView

from ..devices import Worker
from ..job import spread_sample
from ..randomness import derive_seed, uniform
from ..recipe import CompressionRecipe
from .pruning import Planes, cheapest_planes, narrowed, plane_ladder, widened
from .refit import CompressionState, Validation, trial_splits
from .schedule import ScheduleStep, Sizing, StepRunner, plan_ranking, plan_trial, pruned, trim, worth
from .simplification import frozen, simplified
from .state import NO_LITERAL, Bank, Banks, by_bank, clause_count, with_twins, with_weights

# MERGED target: What a compressed model must fit, and how many clauses of a kind do.
ROUGHLY, _CLOSELY = 1.05, 1.003


@dataclass(frozen=True)
class Target:
    """Something that only some models fit, such as a board."""

    name: str
    """For messages. A run resumes only from one whose target had the same name."""
    fits: Callable[[Composite], bool]
    """It is also asked about made-up models, some hundreds of times."""


@dataclass(frozen=True, eq=False)
class CapacityEstimator:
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


# MERGED trials: Short compressions on some of the training images, judged on others.
_IMAGES = 24_576
_HELD_OUT = 1 / 3


class Trials:
    def __init__(self, compressor: StepRunner, banks: Banks, worker: Worker, seed: int) -> None:
        train, given, balanced = compressor.train, compressor.validation, compressor.balanced
        parts = trial_splits(train, given, _IMAGES, balanced, _HELD_OUT, derive_seed(seed, "trials"))
        # With nothing to hold out, the training loss is all that there is to go by.
        learned, held_out = parts or (spread_sample(train, _IMAGES),) * 2
        # A part of even data may be uneven by chance.
        recipe = structs.replace(compressor.recipe, priors="equal" if compressor.balanced else "data")
        self._compressor = replace(compressor, train=learned, recipe=recipe, feed=worker.feed(learned.images))
        self._validation, self._seed = Validation(held_out, worker.feed(held_out.images), compressor.balanced), seed
        self.pool = self._after(self._compressor.start(list(banks)), plan_ranking(clause_count(banks)), "ranking")
        """All of the clauses, refitted together."""

    def loss(self, planes: dict[int, Planes], size: int) -> float:
        """Of `size` clauses on these planes of the banks with these numbers."""
        channels = self._compressor.train.image_shape[2]
        banks = [narrowed(self.pool.banks[number], own, channels) for number, own in planes.items()]
        fit = self._after(replace(self.pool, banks=banks), plan_trial(size, self._compressor.recipe), "trial")
        return self._validation.mean(self._validation.losses(fit))

    def _after(self, fit: CompressionState, steps: list[ScheduleStep], purpose: str) -> CompressionState:
        """Every trial sees the same images, so that luck has less say between them."""
        for number, step in enumerate(steps):
            fit = self._compressor.take(fit, step, no_progress, self._seed, purpose, number)
        return fit


_TRIAL_CLAUSES = 800
_SHORTLIST = 4
_RUNGS = 2
_WORTHWHILE = 1.25  # fewer planes are tried only if so many times the clauses then fit
_GREATEST_PRICE = 3  # no specialist is tried that would divide the clauses by more

NO_ROOM, OUTWEIGHED = "there is no room for it", "its room does more as clauses"


class Share(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What one specialist was given."""

    name: str
    planes: Planes
    """Those that its clauses may look at, which is none if it was left out."""
    all_planes: int
    reason: str = ""
    """Why it was left out."""


class Selection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    shares: tuple[Share, ...]
    size: int
    """About so many clauses fit, besides any twins."""
    redeclared: bool
    """Whether the model's views have only the chosen planes, as no view fits whole."""


@dataclass(frozen=True)
class _Candidate:
    planes: dict[int, Planes]
    """By the bank's number."""
    size: int


class Selector:
    """Adds specialists one by one, for as long as they are worth the clauses that they displace."""

    def __init__(self, banks: Banks, gauge: CapacityEstimator, most: int) -> None:
        """It refuses a target that nothing fits, before any learning."""
        self._banks, self._gauge, self._most = banks, gauge, most
        self._channels, self._fewest = gauge.model.image_shape[2], min(most, gauge.model.classes)
        self._present = [number for number, bank in enumerate(banks) if len(bank)]
        for redeclared in (False, True):
            self._redeclared = redeclared
            alone = ({number: cheapest_planes(banks[number], self._channels)} for number in self._present)
            if any(self._size(planes, self._fewest, self._fewest) for planes in alone):
                return
        raise ClausewrightError(
            f"no part of this model fits {gauge.target.name}, not even {self._fewest * gauge.copies:,} clauses on one "
            "plane; ask for less, or train on smaller images or simpler streaming views"
        )

    def select(self, compressor: StepRunner, worker: Worker, console: Console, seed: int) -> Selection:
        everything = {number: tuple(range(self._banks[number].geometry.planes)) for number in self._present}
        if size := self._size(everything, self._most, self._most):
            return self._selection(_Candidate(everything, size), {})

        trials = Trials(compressor, self._banks, worker, seed)
        worths = by_bank(trials.pool.banks, worth(trials.pool.banks))
        ladders = {
            number: plane_ladder(trials.pool.banks[number], worths[number], self._channels) for number in self._present
        }
        best, reasons = self._search(trials, ladders, console)
        require(best.planes, f"too little of this model fits {self._gauge.target.name}; ask for less")
        return self._selection(best, reasons)

    def _search(
        self, trials: Trials, ladders: dict[int, list[Planes]], console: Console
    ) -> tuple[_Candidate, dict[int, str]]:
        """It also gives the reason for each bank that is left out."""
        waiting, best, least, scale, reasons = list(ladders), _Candidate({}, 0), np.inf, 1.0, dict[int, str]()
        while waiting:
            # Each is tried alone at first, as a view of little worth may be cheap enough to win.
            first = not best.planes
            listed = waiting[:] if first else waiting[:_SHORTLIST]
            options = {number: list(self._with(best, number, ladders[number])) for number in listed}
            if first:  # large models are compared in miniature, all at one scale
                scale = _TRIAL_CLAUSES / max([_TRIAL_CLAUSES, *(each.size for own in options.values() for each in own)])
            gains: dict[int, tuple[float, _Candidate]] = {}
            for number, candidates in options.items():
                for each in candidates:
                    loss = trials.loss(each.planes, max(1, round(each.size * scale)))
                    # A trial is too small to show the worth of every view, so a whole one at no price is welcome.
                    free = each.planes[number] == ladders[number][0] and each.size * ROUGHLY >= best.size
                    if (loss < least or free) and (number not in gains or loss < gains[number][0]):
                        gains[number] = loss, each
                if number not in gains:
                    reasons[number] = OUTWEIGHED if candidates else NO_ROOM
            waiting = sorted(gains, key=lambda number: gains[number][0]) + waiting[len(listed) :]
            if gains:
                number = waiting.pop(0)
                least, best = gains[number]
                console.say(f"With {self._banks[number].name}, about {best.size * self._gauge.copies:,} clauses fit.")
        return best, reasons

    def _with(self, present: _Candidate, number: int, ladder: list[Planes]) -> Iterator[_Candidate]:
        """`present` and one more bank: with the most planes that leave room for clauses, and with fewer."""
        fewest, most, found = max(self._fewest, present.size // _GREATEST_PRICE), self._most, 0
        for rung in ladder:
            planes = dict(sorted((present.planes | {number: rung}).items()))
            if size := self._size(planes, fewest, most):
                yield _Candidate(planes, size)
                fewest, found = min(most, int(size * _WORTHWHILE) + 1), found + 1
                if size == most or found == _RUNGS:
                    return

    def _size(self, planes: dict[int, Planes], fewest: int, most: int) -> int:
        banks, own = [self._banks[number] for number in planes], list(planes.values())
        if self._redeclared:
            banks = [narrowed(bank, kept, self._channels) for bank, kept in zip(banks, own, strict=True)]
            own = [tuple(range(len(kept))) for kept in own]
        count = clause_count(banks)
        most = most if self._gauge.recipe.refine else min(most, count)  # only refining grows a model
        return self._gauge.most_like(banks, own, min(fewest, most), most) if count else 0

    def _selection(self, chosen: _Candidate, reasons: dict[int, str]) -> Selection:
        shares = (
            Share(bank.name, chosen.planes.get(number, ()), bank.geometry.planes, reasons.get(number, ""))
            for number, bank in enumerate(self._banks)
            if len(bank)
        )
        return Selection(tuple(shares), chosen.size, self._redeclared)


# MERGED fitter: Keeps a compression within a target, from the choice of views to the finished model.
SELECTION_FORMAT = FileFormat("selection", 1, Selection)
_LEAST_CUT = 0.002


class ResourceConstraint:
    """Clauses are learned on views that have only the chosen planes, and get their whole views back when frozen."""

    def __init__(
        self,
        target: Target,
        banks: Banks,
        compressor: StepRunner,
        worker: Worker,
        seed: int,
        path: Path | None,
        console: Console,
    ) -> None:
        """The selection is kept at `path`, for a run that resumes."""
        self._compressor, self._seed, self._whole = compressor, seed, {bank.name: bank for bank in banks}
        self._gauge = CapacityEstimator(target, compressor.model, compressor.recipe, compressor.copies)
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

    def resized(self, step: ScheduleStep, fit: CompressionState) -> ScheduleStep:
        """Real clauses are not quite the made-up ones that the plan was measured with."""
        if step.sizing is Sizing.PLANNED:
            return step
        count = clause_count(fit.banks)
        if step.sizing is Sizing.MEASURED:
            count = self._room(fit, self._compressor.most_learned if step.grow else count)
        return replace(step, size=max(1, count))

    def finished(self, fit: CompressionState) -> tuple[Composite, CompressionState]:
        """Prunes on, in ever larger cuts, until the very model that is frozen fits."""
        cut = _LEAST_CUT
        while not self._gauge.target.fits(model := self._compressor.freeze(self._declared(fit))):
            count = clause_count(fit.banks)
            size = self._room(fit, count - max(1, int(cut * count)))
            fit, cut = self._compressor.take(fit, trim(size), no_progress, self._seed, "trim", size), min(2 * cut, 0.5)
        return model, fit

    def _room(self, fit: CompressionState, most: int) -> int:
        banks = self._declared(fit).banks
        planes: list[Planes] = [
            tuple(range(bank.geometry.planes)) if self.selection.redeclared else self._planes[bank.name]
            for bank in banks
        ]
        size = self._gauge.most_of(banks, planes, most) if most > 0 and clause_count(banks) else 0
        require(size, f"no clause that was learned fits {self._gauge.target.name}; ask for less")
        return size

    def _declared(self, fit: CompressionState) -> CompressionState:
        if self.selection.redeclared:
            return fit
        return replace(
            fit, banks=[widened(bank, self._planes[bank.name], self._whole[bank.name]) for bank in fit.banks]
        )
