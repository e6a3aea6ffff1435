"""How well the model does on labelled images."""

from typing import Any

import numpy as np

from clausewright import Composite, Split, evaluate
from clausewright.arrays import Integers
from clausewright.margins import curve_of_sums
from clausewright.parallel import Progress

from .telling import MAX_CLASSES_DRAWN

_CURVE_POINTS, _MISTAKES = 200, 5


def scores(model: Composite, data: Split, sums: Integers, threads: int | None, progress: Progress) -> dict[str, Any]:
    labels, guesses, sure = data.labels, sums.argmax(1), model.decide(sums) != model.unsure
    right, drawn = guesses == labels, min(model.classes, MAX_CLASSES_DRAWN)
    pairs, counts = np.unique(labels.astype(np.int64) * model.classes + guesses, return_counts=True)
    cells = np.column_stack([*np.divmod(pairs, model.classes), counts])
    mistakes = cells[cells[:, 0] != cells[:, 1]]
    curve = curve_of_sums(sums, labels)
    steps = np.searchsorted([-point.coverage for point in curve], np.linspace(-1, 0, _CURVE_POINTS, endpoint=False))
    kept = [curve[step] for step in np.unique(np.minimum(steps, len(curve) - 1))]
    specialists = evaluate(model, data, threads=threads, progress=progress).specialists
    return {
        "images": len(data),
        "accuracy": right.mean().item(),
        "confusion": cells[cells[:, :2].max(1) < drawn].tolist(),
        "classes": np.column_stack(
            [np.bincount(each, minlength=drawn)[:drawn] for each in (labels, labels[right], labels[~sure])]
        ).tolist(),
        "mistakes": mistakes[np.argsort(-mistakes[:, 2], kind="stable")[:_MISTAKES]].tolist(),
        "specialists": [(score.accuracy, score.worth) for score in specialists],
        "curve": [(round(point.coverage, 5), round(point.accuracy, 5), str(point.margin)) for point in kept],
        "coverage": sure.mean().item(),
        "sureAccuracy": right[sure].mean().item() if sure.any() else None,
    }
