"""Scores a fit on images that it did not learn from."""

import numpy as np

from clausewright import ClausewrightError, Split
from clausewright.arrays import Floats

from ..augmentation import UNCHANGED
from ..balance import balanced_sample, image_weights
from ..job import spread_sample
from .bank import all_weights
from .feed import Feed
from .refit import ONE, Fit, calibrate, sums_of


def trial_splits(
    train: Split, given: Split | None, count: int, balanced: bool, fraction: float, seed: int
) -> tuple[Split, Split] | None:
    """Up to `count` images to learn from and to validate on, in that order, or None if all are related.

    The second are the `given` ones, or else a `fraction` of the training images.
    """
    sample = balanced_sample if balanced else spread_sample
    if given:
        return sample(train, round(count * (1 - fraction))), sample(given, round(count * fraction))
    try:
        return sample(train.with_related(), count).hold_out(fraction, seed)
    except ClausewrightError:
        return None


class Validation:
    def __init__(self, held_out: Split, feed: Feed, balanced: bool) -> None:
        """`feed` holds the same images. If `balanced`, every class counts the same."""
        self.labels, self._feed = held_out.labels, feed
        self._plain = UNCHANGED.draw(np.arange(len(held_out)), held_out.image_shape)
        self._weights = image_weights(self.labels) if balanced else None

    def losses(self, fit: Fit) -> Floats:
        sums = sums_of(fit.banks, all_weights(fit.banks) * ONE, self._feed, self._plain)
        return calibrate(sums - np.average(sums, 0, self._weights) + fit.centre, self.labels, self._weights)[1]

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self._weights))

    def standard_error(self, values: Floats) -> float:
        """Of their mean."""
        weights = np.ones_like(values) if self._weights is None else self._weights
        return float(np.linalg.norm(weights * (values - self.mean(values))) / weights.sum())
