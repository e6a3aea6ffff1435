"""How well a composite does, and what each specialist adds to it."""

from dataclasses import dataclass

import numpy as np

from .arrays import Images, Integers
from .composite import Composite
from .datasets import Split
from .errors import require
from .parallel import Progress, no_progress

_MEAN_IMAGES = 1024


@dataclass(frozen=True)
class SpecialistScore:
    name: str
    clauses: int
    accuracy: float
    """Its own, alone."""
    worth: float
    """The composite's accuracy, minus its accuracy without this specialist."""


@dataclass(frozen=True)
class ClassScore:
    name: str
    images: int
    accuracy: float


@dataclass(frozen=True)
class Evaluation:
    accuracy: float
    """Of the best class for every image, whatever the model's margin."""
    images: int
    clauses: int
    specialists: tuple[SpecialistScore, ...]
    per_class: tuple[ClassScore, ...]
    """For the classes that have images."""
    balanced_accuracy: float
    """The mean of theirs."""
    coverage: float
    """The share of the images on which the model is not unsure."""
    sure_accuracy: float | None
    """Among those, if there are any."""


def evaluate(
    model: Composite, split: Split, *, threads: int | None = None, progress: Progress = no_progress
) -> Evaluation:
    """Scores `model` on labelled images, whose classes are matched to the model's by name."""
    require(len(split), "there are no images to evaluate on")
    images, labels = model.check_images(split.images), split.with_classes(model.class_names).labels
    count, done = len(labels), 0
    right, sure = np.zeros((2, count), np.bool_)
    alone, without = np.zeros((2, len(model.specialists)), np.int64)
    means = _mean_sums(model, images, threads)
    for sums in model.batch_sums(images, threads=threads, progress=progress):
        batch, total = slice(done, done + sums.shape[1]), model.vote(sums)
        truth, done = labels[batch], batch.stop
        right[batch], sure[batch] = total.argmax(1) == truth, model.decide(total) != model.unsure
        own = model.multipliers[:, None, None] * sums - means
        # Alone, a specialist has its share of what the biases leave over.
        alone += ((own + (means.sum(0) + model.bias) // len(own)).argmax(2) == truth).sum(1)
        without += ((total - own).argmax(2) == truth).sum(1)
    together = int(right.sum())
    scores = (
        SpecialistScore(specialist.name, len(specialist.clauses), own / count, (together - rest) / count)
        for specialist, own, rest in zip(model.specialists, alone.tolist(), without.tolist(), strict=True)
    )
    per_class = tuple(
        ClassScore(name, size, hits / size)
        for name, size, hits in zip(
            model.class_names, np.bincount(labels).tolist(), np.bincount(labels, right).tolist(), strict=False
        )
        if size
    )
    balanced = sum(score.accuracy for score in per_class) / len(per_class)
    answers = float(sure.mean()), float(right[sure].mean()) if sure.any() else None
    return Evaluation(together / count, count, model.clause_count, tuple(scores), per_class, balanced, *answers)


def _mean_sums(model: Composite, images: Images, threads: int | None) -> Integers:
    """What stands in for a specialist that is left out. Biases offset all of the specialists' mean sums together."""
    if not any(model.bias):
        return np.zeros((len(model.specialists), 1, model.classes), np.int64)
    sample = images[:: -(-len(images) // _MEAN_IMAGES)]
    means = np.concatenate(list(model.batch_sums(sample, threads=threads)), axis=1).mean(1, keepdims=True)
    return model.multipliers[:, None, None] * np.rint(means).astype(np.int64)
