"""Divides the data for a command that learns, and tells how to go on with one that stops."""

from collections.abc import Iterator
from contextlib import contextmanager

from clausewright import Dataset
from clausewright.console import Console


def with_test(dataset: Dataset, console: Console, seed: int = 0) -> Dataset:
    divided = dataset.with_test(seed)
    if divided.test and dataset.train and not dataset.test:
        whole, noun = dataset.train, dataset.train.noun
        if (groups := len(set(whole.related.tolist()))) < len(whole):
            console.say(f"The {len(whole):,} {noun} form {groups:,} groups of related ones, which are never split up.")
        console.say(f"The data has no test split, so {len(divided.test):,} of its {noun} are held out as one.")
    return divided


def with_validation(dataset: Dataset, console: Console) -> Dataset:
    divided = dataset.with_validation()
    if divided.validation and not dataset.validation:
        count = len(divided.validation)
        console.say(f"The data has no validation split, so {count:,} training images are held out for the margin.")
    return divided


@contextmanager
def resumable(console: Console) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        console.say("The same command will go on from the last checkpoint.")
        raise
