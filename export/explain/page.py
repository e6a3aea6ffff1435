"""Gathers all that the page shows, and writes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite, Readings, Specialist, Split
from clausewright.atomic import PathLike, atomic_file
from clausewright.errors import require
from clausewright.parallel import Progress, no_progress

from ..fingerprint import fingerprint
from .cards import Cards
from .decisions import decision
from .document import render
from .examples import example_at, example_of, typical_items
from .pictures import Album
from .rows import Hardware, Size
from .scores import scores
from .sight import Sight, sight_of
from .telling import Sample, most_telling

PASSES = 2
"""`progress` hears of each image this many times."""


@dataclass(frozen=True)
class Explained:
    clauses: int
    clauses_drawn: int
    bytes: int
    images: int
    accuracy: float | None


def write_explanation(
    model: Composite,
    path: PathLike,
    data: Split | None = None,
    *,
    image: int | ArrayLike | None = None,
    sizes: Sequence[Size] = (),
    hardware: Hardware | None = None,
    title: str = "A logic classifier",
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Explained:
    """Writes the page. `data` gives the patches and the scores, so the model should not have learned from it.

    `image` is the one whose answer is explained: an index into `data`, or one image, frame or row of readings.
    Without it, a few are chosen from `data`.
    """
    if data is not None:
        require(len(data), "there are no images to explain the model with; give some, or none at all")
        data = replace(data.with_classes(model.class_names), images=model.check_images(data.images))
    examples = []
    if image is not None:
        examples = [example_at(data, int(image)) if isinstance(image, int | np.integer) else example_of(model, image)]
    sample = scored = None
    if data is not None:
        sums = model.class_sums(data.images, threads=threads, progress=progress)
        sample, scored = Sample.of(model, data), scores(model, data, sums, threads, progress)
        examples = examples or [example_at(data, item) for item in typical_items(model, sums, data.labels)]
    sights, album = [sight_of(model, specialist) for specialist in model.specialists], Album(model)
    cards = Cards(model, sights, sample, album)
    decisions = [decision(model, sights, example, cards, album) for example in examples]
    telling = [[list(map(cards.number, side)) for side in sides] for sides in most_telling(model, sample)]
    made = cards.make()
    page = render(
        {
            "title": title,
            "fingerprint": fingerprint(model)[:16],
            "classes": model.class_names,
            "imageSize": model.image_shape[:2],
            "features": model.capture.features if isinstance(model.capture, Readings) else None,
            "margin": str(model.margin),
            "specialists": list(map(_specialist, model.specialists, sights)),
            "sample": sample and len(sample.items),
            "decisions": decisions,
            "telling": telling,
            "cards": made,
            "conditions": list(cards.conditions),
            "pictures": album.pictures,
            "scores": scored,
            "sizes": [_size(model, size, hardware) for size in sorted(sizes, key=lambda size: size.clauses)],
            "hardware": hardware,
        }
    )
    with atomic_file(path) as unfinished:
        unfinished.write_bytes(page)
    images, accuracy = (scored["images"], scored["accuracy"]) if scored else (0, None)
    return Explained(model.clause_count, len(made), len(page), images, accuracy)


def _size(model: Composite, size: Size, hardware: Hardware | None) -> dict[str, Any]:
    return {
        "clauses": size.clauses,
        "cost": hardware.budget.cost(size) if hardware and hardware.budget else None,
        "train": size.train_accuracy,
        "test": size.test_accuracy,
        "isOwn": (size.clauses, size.literals) == (model.clause_count, model.literal_count),
    }


def _specialist(specialist: Specialist, sight: Sight) -> dict[str, Any]:
    geometry = specialist.clauses.geometry
    return {
        "name": specialist.name,
        "view": specialist.view.name,
        "clauses": len(specialist.clauses),
        "size": (geometry.height, geometry.width),
        "window": (geometry.window_height, geometry.window_width),
        "block": sight.block,
        "reach": sight.reach and tuple(sight.reach),
    }
