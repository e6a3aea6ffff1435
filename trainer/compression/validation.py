"""Scores a fit on images that it did not learn from."""

import numpy as np

from clausewright import Split
from clausewright.arrays import Floats

from ..augmentation import UNCHANGED
from ..balance import image_weights
from .bank import all_weights
from .feed import Feed
from .refit import ONE, Fit, calibrate, sums_of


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
