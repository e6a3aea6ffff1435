"""Chooses the clauses that say most about each class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clausewright import Composite, Specialist, Split
from clausewright.arrays import Integers
from clausewright.datasets.labels import ranks_in_class

from .matching import ClauseId, Seen, chunks, take, votes_of
from .measures import Floats

MAX_CLASSES_DRAWN = 200
_MAX_CLAUSES_DRAWN, _MAX_A_CLASS = 400, 8
_SAMPLE, _SAMPLE_BITS = 2048, 1 << 30


@dataclass(frozen=True)
class Sample:
    """The images on which clauses are watched: the classes take turns, so that a rare one is among the first."""

    data: Split
    items: Integers

    @staticmethod
    def of(model: Composite, data: Split) -> "Sample":
        coins = np.random.PCG64(0).random_raw(len(data))
        turns = ranks_in_class(data.labels, coins)
        most = _SAMPLE_BITS // max(specialist.clauses.geometry.view_bits for specialist in model.specialists)
        return Sample(data, np.lexsort((coins, turns))[: min(_SAMPLE, most)])

    @cached_property
    def labels(self) -> Integers:
        return self.data.labels[self.items]

    @cached_property
    def counts(self) -> Integers:
        return np.bincount(self.labels, minlength=len(self.data.class_names))

    @cached_property
    def shares(self) -> Integers:
        """How many images of the whole data each class in the sample stands for."""
        return np.bincount(self.data.labels, minlength=len(self.counts)) * (self.counts > 0)

    def seen_by(self, specialist: Specialist) -> Seen:
        return Seen(specialist.view, self.data.images[self.items])


def most_telling(model: Composite, sample: Sample | None) -> list[tuple[list[ClauseId], list[ClauseId]]]:
    """For each of the first classes, the best of the clauses that vote for it, and of those that vote against it.

    A clause's score is what it adds, on average, to the class's lead on its own images over that on the others:
    its vote less its mean vote for the other classes, times how much more often it fires on the class's images.
    """
    classes = min(model.classes, MAX_CLASSES_DRAWN)
    each = min(_MAX_A_CLASS, _MAX_CLAUSES_DRAWN // classes)
    quotas = {1: each - max(1, each // 4), -1: max(1, each // 4)}
    best = {(label, sign): list[tuple[float, ClauseId]]() for label in range(classes) for sign in quotas}
    for index, specialist in enumerate(model.specialists):
        seen = sample and sample.seen_by(specialist)
        for chosen in chunks(np.flatnonzero(specialist.clauses.live), classes):
            votes = votes_of(specialist, chosen, np.arange(classes)).astype(np.float64)
            preference = votes - (votes.sum(1, keepdims=True) - votes) / (classes - 1)
            scores = np.abs(preference)
            if sample and seen:
                lift = _lift(seen, specialist, chosen, sample, classes)
                scores = np.where(sample.counts[:classes] > 0, preference * lift, scores)
            for (label, sign), found in best.items():
                able = np.flatnonzero((sign * votes[:, label] > 0) & (sign * preference[:, label] > 0))
                top = able[np.argsort(-scores[able, label], kind="stable")[: quotas[sign]]]
                found += [(-scores[row, label], ClauseId(index, int(chosen[row]))) for row in top]
    kept = {key: [clause for _, clause in sorted(found)[: quotas[key[1]]]] for key, found in best.items()}
    return [(kept[label, 1], kept[label, -1]) for label in range(classes)]


def _lift(seen: Seen, specialist: Specialist, chosen: Integers, sample: Sample, classes: int) -> Floats:
    from clausewright.products import clause_sums

    members = np.minimum(sample.labels, classes)[:, None] == np.arange(classes + 1)
    hits = clause_sums(seen.packed(take(specialist.clauses, chosen)), members.astype(np.int32))
    own, counts = hits[:, :classes], sample.counts[:classes]
    others = (hits.sum(1, keepdims=True) - own) / np.maximum(len(sample.items) - counts, 1)
    return own / np.maximum(counts, 1) - others
