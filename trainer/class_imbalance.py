"""Gives every class the same say, however few images it has. `docs/training.md` gives the method."""

from typing import Literal

import numpy as np

from clausewright import Split
from clausewright.arrays import Floats, Integers
from clausewright.console import Console

from .randomness import derive_seed, draws

Priors = Literal["equal", "data"]
"""Whether a model takes all classes to be equally likely, or as likely as they are in its training images."""

_NEARLY_EVEN = 1.5  # the commonest class over the rarest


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
    """`count` images, from each class in turn. None comes again before all of its class have come."""
    counts = np.unique(labels, return_counts=True)[1]
    by_class = np.lexsort((draws(len(labels), *seed, "balance"), labels))
    places = np.arange(count)
    classes = (places + derive_seed(*seed, "first") % len(counts)) % len(counts)
    return by_class[(counts.cumsum() - counts)[classes] + places // len(counts) % counts[classes]]


def balanced_sample(split: Split, count: int) -> Split:
    """Up to `count` different images. It is the common classes that lose some."""
    return split if len(split) <= count else split[np.unique(balanced_indices(split.labels, count))]


def image_weights(labels: Integers) -> Floats:
    """With these, a mean over the images is a mean over the classes."""
    return (1 / np.bincount(labels)[labels]).astype(np.float32)


# MERGED leads: Makes up for rare classes being learned by heart, which gives their new images less than their training images.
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
