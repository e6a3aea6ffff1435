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
