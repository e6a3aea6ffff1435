"""Handles class imbalance by balanced sampling, sample weights and logit adjustment.

`docs/algorithms.md` gives the method.
"""

from typing import Literal

import numpy as np

from clausewright import Split
from clausewright.arrays import Floats, Integers
from clausewright.console import Console

from .randomness import derive_seed, draws

Priors = Literal["equal", "data"]
"""Whether a model takes all classes to be equally likely, or as likely as they are in its training images."""

_NEARLY_EVEN = 1.5  # the commonest class over the rarest

_MOST_ADJUSTMENT = 0.9
_HALF_ADJUSTMENT_IMAGES = 100  # the more images, the harder they are to learn by heart


def needs_balancing(labels: Integers, priors: Priors) -> bool:
    counts = np.unique(labels, return_counts=True)[1]
    return priors == "equal" and bool(counts.max() > _NEARLY_EVEN * counts.min())


def announce_balancing(train: Split, priors: Priors, console: Console) -> None:
    if needs_balancing(train.labels, priors):
        counts = np.unique(train.labels, return_counts=True)[1]
        console.say(
            f"The classes have from {counts.min():,} to {counts.max():,} training images, and get an equal say. "
            'To favour the common ones, set priors to "data".'
        )


def balanced_indices(labels: Integers, count: int, *seed: object) -> Integers:
    """Draws `count` images, from each class in turn. None is repeated before all of its class have been drawn."""
    counts = np.unique(labels, return_counts=True)[1]
    by_class = np.lexsort((draws(len(labels), *seed, "balance"), labels))
    places = np.arange(count)
    classes = (places + derive_seed(*seed, "first") % len(counts)) % len(counts)
    return by_class[(counts.cumsum() - counts)[classes] + places // len(counts) % counts[classes]]


def balanced_sample(split: Split, count: int) -> Split:
    """Returns up to `count` different images. Only the common classes lose any."""
    return split if len(split) <= count else split[np.unique(balanced_indices(split.labels, count))]


def image_weights(labels: Integers) -> Floats:
    """Returns sample weights with which a mean over the images is a mean over the classes."""
    return (1 / np.bincount(labels)[labels]).astype(np.float32)


def logit_adjustment(sums: Floats, labels: Integers, weights: Integers, variances: Floats, counts: Integers) -> Floats:
    """Returns what to add to the bias of each class, given the class sums of some training images and their labels.

    A minority class is overfitted most, so its new images get lower sums than its training images do. `weights` and
    `variances` are those of the clauses, and each class has `counts` training images.
    """
    own = labels[:, None] == np.arange(len(counts))
    gaps = sums[own] - np.where(own, -np.inf, sums).max(1)
    margins = np.maximum(np.bincount(labels, gaps, len(counts)) / np.maximum(own.sum(0), 1), 0)
    # This is how far a class's sum would move if all of its clauses changed together.
    swings = (np.abs(weights - weights.mean(1, keepdims=True)) * np.sqrt(variances)[:, None]).sum(0)
    shares = _MOST_ADJUSTMENT * (1 - np.sqrt(counts / counts.max())) / (1 + counts / _HALF_ADJUSTMENT_IMAGES)
    # Among many classes, a higher bias takes images from all of the others.
    return shares * np.sqrt(margins * swings * 2 / np.count_nonzero(counts))
