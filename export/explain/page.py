"""Gathers all that the page shows, and writes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite, Readings, Specialist, Split, evaluate
from clausewright.arrays import Integers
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
    """Those that were scored."""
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
    data_name: str | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Explained:
    """Writes the page. `data` gives the patches, and its images that the model did not learn give the scores.

    `image` is the one whose answer is explained: an index into `data`, or one image, frame or row of readings.
    Without it, a few are chosen from `data`.
    """
    if data is not None:
        require(len(data), "there are no images to explain the model with; give some, or none at all")
        data = data.with_keys().with_classes(model.class_names)
        data = replace(data, images=model.check_images(data.images)).known_as(data)
    examples, album = [], Album(model)
    if image is not None:
        examples = [example_at(data, int(image)) if isinstance(image, int | np.integer) else example_of(model, image)]
    sample = scored = None
    unseen: Integers = np.arange(0)
    if data is not None:
        sums = model.class_sums(data.images, threads=threads, progress=progress)
        sample = Sample.of(model, data)
        unseen = np.flatnonzero(model.provenance.unseen(data)) if model.provenance else np.arange(len(data))
        if len(unseen):
            result = evaluate(model, data, threads=threads, progress=progress)
            scored = scores(model, data, unseen, sums[unseen], result, album)
        offered = unseen if len(unseen) else np.arange(len(data))
        typical = offered[typical_items(model, model.decide(sums[offered]), data.labels[offered])]
        examples = examples or [example_at(data, item) for item in typical.tolist()]
    sights = [sight_of(model, specialist) for specialist in model.specialists]
    cards = Cards(model, sights, sample, album)
    decisions = [
        decision(model, sights, example, cards, album)
        | {"learned": example.item is not None and example.item not in unseen}
        for example in examples
    ]
    telling = [[list(map(cards.number, side)) for side in sides] for sides in most_telling(model, sample)]
    made = cards.make()
    page = render(
        {
            "title": title,
            "dataName": data_name,
            "images": 0 if data is None else len(data),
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
