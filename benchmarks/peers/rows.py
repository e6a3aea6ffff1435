"""The shapes of work. Most are the paper's 5×5 thermometer on CIFAR-10, with one thing changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from clausewright import Split
from clausewright.trainer import SpecialistRecipe, load_recipe

PAPER = {specialist.name: specialist for specialist in load_recipe("paper").specialists}
THERMOMETER = PAPER["thermometer-5"]
FLAT = THERMOMETER.changed(name="flat", view={"name": "threshold", "level": 75}, window="whole", T=5000, s=10)


def unchanged(split: Split) -> Split:
    return split


def enlarged(split: Split) -> Split:
    images = [cv2.resize(image, (96, 96), interpolation=cv2.INTER_CUBIC) for image in split.images]
    return replace(split, images=np.stack(images))


def vehicles_and_animals(split: Split) -> Split:
    return Split.from_arrays(split.images, np.isin(split.labels, (0, 1, 8, 9)).astype(int))


def tenths_by_brightness(split: Split) -> Split:
    brightness, labels = split.images.mean((1, 2, 3)), 10 * split.labels.astype(int)
    for label in np.unique(split.labels):
        members = np.flatnonzero(split.labels == label)
        labels[members[np.argsort(brightness[members], kind="stable")]] += np.arange(len(members)) * 10 // len(members)
    return Split.from_arrays(split.images, labels)


@dataclass(frozen=True)
class Row:
    title: str
    recipe: SpecialistRecipe
    warm_up: int = 10_000
    """Images that are learned before any clock starts. With none, the whole of a first training is timed."""
    timed: int = 2000
    tests: int = 2048
    prepare: Callable[[Split], Split] = unchanged
    data: str = "cifar10"

    @property
    def flat(self) -> bool:
        return self.recipe.window == "whole"


ROWS = {
    "blank": Row("5×5 thermometer, from blank", THERMOMETER.changed(name="thermometer", epochs=2), 0, tests=1000),
    "thermometer": Row("5×5 thermometer", THERMOMETER),
    "10x10": Row("10×10 windows", PAPER["adaptive-mean"]),
    "96x96": Row("96×96 photographs", THERMOMETER, 2500, 500, 512, enlarged),
    "2-classes": Row("2 classes", THERMOMETER, prepare=vehicles_and_animals),
    "100-classes": Row("100 classes", THERMOMETER.resized(200), 20_000, 4000, prepare=tenths_by_brightness),
    "100-clauses": Row("100 clauses a class", THERMOMETER.resized(100), 20_000, 4000),
    "64000-clauses": Row("64,000 clauses a class", THERMOMETER.resized(64_000), 1500, 300, 512),
    "hog": Row("Flat HOG", PAPER["hog"], 5000, 1000),
    "mnist": Row("Flat MNIST", FLAT, data="mnist"),
}
