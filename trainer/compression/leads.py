"""Makes up for rare classes being learned by heart, which gives their new images less than their training images."""

import numpy as np

from clausewright.arrays import Floats, Integers

_MOST_LEAD = 0.9
_HALF_LEAD_IMAGES = 100  # the more images, the harder they are to learn by heart


def margins(sums: Floats, labels: Integers) -> Floats:
    """For each class, the mean by which its images win, or 0."""
    classes = sums.shape[1]
    own = labels[:, None] == np.arange(classes)
    gaps = sums[own] - np.where(own, -np.inf, sums).max(1)
    return np.maximum(np.bincount(labels, gaps, classes) / np.maximum(own.sum(0), 1), 0)


def swings(weights: Integers, variances: Floats) -> Floats:
    """How far each class's sum would swing if its clauses all moved together. Many weak clauses make it large."""
    return (np.abs(weights - weights.mean(1, keepdims=True)) * np.sqrt(variances)[:, None]).sum(0)


def rare_leads(margins: Floats, swings: Floats, counts: Integers) -> Floats:
    """What to add to the bias of each class, which has `counts` images. `docs/training.md` says how it was fitted."""
    shares = _MOST_LEAD * (1 - np.sqrt(counts / counts.max())) / (1 + counts / _HALF_LEAD_IMAGES)
    # Among many classes, a lead takes images from all of the others.
    return shares * np.sqrt(margins * swings * 2 / np.count_nonzero(counts))
