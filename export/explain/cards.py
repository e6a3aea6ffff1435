"""A card for each clause that is drawn: its conditions, its votes, how often it fires, and patches that it matches."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from clausewright import Clauses, Composite, Readings, Specialist
from clausewright.arrays import Bits, Integers
from clausewright.clauses import decode_literals

from .conditions import Condition
from .examples import example_at
from .features import feature_condition, feature_value
from .matching import ClauseId, Seen, matches, take, votes_of
from .measures import Floats
from .pictures import Album
from .sight import Meaning, Sight
from .telling import Sample

_MAX_CONDITIONS, _MAX_TABLE_CONDITIONS = 1024, 24
_PATCHES, _CLASSES = 6, 10
_FIRST_CHOICES = 300  # images; cards that share them keep the page small

Literal = tuple[int, int, Meaning, bool]
"""The row and column in the window, the plane's meaning, and whether it must be 0."""


class Cards:
    def __init__(self, model: Composite, sights: list[Sight], sample: Sample | None, album: Album) -> None:
        self._model, self._sights, self._sample, self._album = model, sights, sample, album
        self._numbers: dict[ClauseId, int] = {}
        self.conditions: dict[Condition, int] = {}

    def number(self, clause: ClauseId) -> int:
        """Asks for a clause's card, and gives its place among those that `make` returns."""
        return self._numbers.setdefault(clause, len(self._numbers))

    def make(self) -> list[dict[str, Any]]:
        cards: dict[ClauseId, dict[str, Any]] = {}
        for index, group in groupby(sorted(self._numbers), lambda clause: clause.specialist):
            seen = self._sample.seen_by(self._model.specialists[index]) if self._sample else None
            cards |= {clause: self._card(clause, seen) for clause in group}
        return [cards[clause] for clause in self._numbers]

    def _card(self, which: ClauseId, seen: Seen | None) -> dict[str, Any]:
        specialist = self._model.specialists[which.specialist]
        clause = take(specialist.clauses, np.array([which.clause]))
        card = which._asdict() | {"box": clause.boxes[0].tolist()}
        card |= self._conditions(clause, _strictest(clause, self._sights[which.specialist]))
        votes = votes_of(specialist, np.array([which.clause]), np.arange(self._model.classes))[0]
        if not self._sample or not seen:
            return card | {"votes": [(label, str(votes[label]), None) for label in _listed(votes, specialist)]}
        fired, counts = seen.fired(clause)[0], self._sample.counts
        rates = np.bincount(self._sample.labels[fired], minlength=len(counts)) / np.maximum(counts, 1)
        return card | {
            "rate": round(np.average(rates, weights=self._sample.shares).item(), 4),
            "votes": [
                (label, str(votes[label]), round(rates[label].item(), 4) if counts[label] else None)
                for label in _listed(votes, specialist, rates)
            ],
            "patches": list(self._patches(clause, seen, self._sample, fired, int(rates.argmax()), card, which.clause)),
        }

    def _conditions(self, clause: Clauses, literals: list[Literal]) -> dict[str, Any]:
        top, bottom, left, right = clause.boxes[0].tolist()
        readings, fields = self._model.capture, dict[str, Any]()
        is_fixed = bottom - top == right - left == 1 and all(meaning.is_pixel for _, _, meaning, _ in literals)
        if isinstance(readings, Readings) and is_fixed:
            kept = literals[:_MAX_TABLE_CONDITIONS]
            fields["features"] = [(top + row) * clause.geometry.width + left + column for row, column, _, _ in kept]
            worded = [
                feature_condition(readings, feature, meaning.level, not negated)
                for feature, (_, _, meaning, negated) in zip(fields["features"], kept, strict=True)
            ]
        else:
            kept = literals[:_MAX_CONDITIONS]
            worded = [meaning.conditions[negated] for _, _, meaning, negated in kept]
        marks = [
            (row, column, self.conditions.setdefault(condition, len(self.conditions)))
            for (row, column, _, _), condition in zip(kept, worded, strict=True)
        ]
        return fields | {"marks": marks, "unmarked": len(literals) - len(kept)}

    def _patches(
        self, clause: Clauses, seen: Seen, sample: Sample, fired: Bits, usual: int, card: dict[str, Any], seed: int
    ) -> Iterator[dict[str, Any]]:
        """Half are of the class on which it fires most, and the rest are of any."""
        hits = np.flatnonzero(fired)
        first = min(_FIRST_CHOICES, self._album.capacity // 2)
        shuffled = np.where(hits < first, np.random.PCG64(seed).random_raw(len(hits)) % first, hits.astype(np.uint64))
        hits = hits[np.argsort(shuffled, kind="stable")]
        wanted = _PATCHES
        for hit in dict.fromkeys([*hits[sample.labels[hits] == usual][: _PATCHES // 2].tolist(), *hits.tolist()]):
            item = int(sample.items[hit])
            if not self._album.has_room_for(item):
                continue
            example, patch = example_at(sample.data, item), dict[str, Any](item=item, label=int(sample.labels[hit]))
            if "features" in card and isinstance(readings := self._model.capture, Readings):
                yield patch | {"values": [feature_value(readings, feature, example) for feature in card["features"]]}
            else:
                places = np.argwhere(matches(clause, seen.planes(hit))[0])
                middle = places[np.abs(places - places.mean(0)).sum(1).argmin()]
                yield patch | {"picture": self._album.add(item, example.image), "at": middle.tolist()}
            if not (wanted := wanted - 1):
                return


def _strictest(clause: Clauses, sight: Sight) -> list[Literal]:
    """A clause's literals, without those that another on the same cell and map implies."""
    kept: dict[tuple[int, int, int, bool], Literal] = {}
    decoded = zip(*(part.tolist() for part in decode_literals(clause.geometry, clause.literals)), strict=True)
    literals = [(row, column, sight.planes[plane], negated) for row, column, plane, negated in decoded]
    for row, column, meaning, negated in sorted(literals, key=lambda each: each[2].level * (-1 if each[3] else 1)):
        kept[row, column, meaning.source, negated] = row, column, meaning, negated
    return [kept[key] for key in sorted(kept)]


def _listed(votes: Integers, specialist: Specialist, rates: Floats | None = None) -> list[int]:
    """Every class, or of many those with the largest votes and then those on which the clause fires most."""
    if len(votes) <= _CLASSES:
        return list(range(len(votes)))
    voted = np.argsort(-np.abs(votes), kind="stable")[: 1 if specialist.owners is not None else _CLASSES]
    usual = [] if rates is None else np.argsort(-rates, kind="stable")[:_CLASSES].tolist()
    chosen = list(dict.fromkeys([*voted[: _CLASSES - len(usual) // 2].tolist(), *usual]))[:_CLASSES]
    return sorted(chosen, key=lambda label: -votes[label])
