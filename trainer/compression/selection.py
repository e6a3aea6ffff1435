"""Chooses the specialists and the planes that make the best use of a target's room."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from clausewright.console import Console
from clausewright.errors import ClausewrightError, require

from ..devices import Worker
from .bank import Banks, by_bank, clause_count
from .compressor import Compressor, worth
from .narrowing import Planes, cheapest_planes, narrowed, plane_ladder
from .target import ROUGHLY, Gauge
from .trials import Trials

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

    def __init__(self, banks: Banks, gauge: Gauge, most: int) -> None:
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

    def select(self, compressor: Compressor, worker: Worker, console: Console, seed: int) -> Selection:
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
