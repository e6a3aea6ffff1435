"""Explains one answer: which clauses fired, how their votes make the class sums, and a heat map of the votes."""

from typing import Any, NamedTuple

import numpy as np

from clausewright import Clauses, Composite, Readings
from clausewright.arrays import Bits, Bytes, Integers
from clausewright.specialist import decode_literals

from .clauses import Cards, ClauseId, EncodedImages, chunks, matches
from .conditions import Floats
from .examples import Example, PictureStore, feature_name, feature_value, png, shrunk
from .planes import ViewDescription

_FOR, _AGAINST = (255, 150, 20), (10, 110, 255)  # blue, green and red, near those of page.css

_CLAUSES, _CLASSES, _PLACES, _FEATURES, _HEAT_SIDE = 10, 10, 256, 16, 48


class _Row(NamedTuple):
    clause: ClauseId
    votes: list[int]
    places: Integers


def decision(
    model: Composite, views: list[ViewDescription], example: Example, cards: Cards, pictures: PictureStore
) -> dict[str, Any]:
    """Sums and votes are strings, since a JavaScript number holds only 53 bits."""
    sums = model.class_sums(example.image[None], threads=1)
    ranked = np.argsort(-sums[0], kind="stable").tolist()
    answer = int(model.decide(sums)[0])
    if example.label is not None and example.label != ranked[0]:
        # A mistake is compared with the true class, and an unsure answer with the class that came too close.
        place = min(ranked.index(example.label), _CLASSES - 1) if answer == model.unsure else 1
        ranked.remove(example.label)
        ranked.insert(place, example.label)
    classes = ranked[:_CLASSES]
    rows, totals, fired, heat = _follow(model, views, example.image, np.array(classes))
    account = {
        "item": example.item,
        "source": example.source,
        "label": example.label,
        "answer": answer,
        "lead": str(sums[0, classes[0]] - sums[0, classes[1]]),
        "classes": classes,
        "fired": fired,
        "rows": [
            {
                "card": cards.number(row.clause),
                "votes": list(map(str, row.votes)),
                "matches": len(row.places),
                "places": row.places[:: -(-len(row.places) // _PLACES)].tolist(),
            }
            for row in rows
        ],
        "others": [str(total - sum(row.votes[k] for row in rows)) for k, total in enumerate(totals.tolist())],
        "bias": [str(model.bias[label]) for label in classes],
    }
    if readings := model.preparation.readings:
        return account | {"features": _features(readings, example, heat)}
    heats = _scaled(np.stack([shrunk(each, _HEAT_SIDE) for each in heat]))
    return account | {"picture": pictures.add(example.item, example.image), "heat": [png(_painted(h)) for h in heats]}


def _follow(
    model: Composite, views: list[ViewDescription], image: Bytes, classes: Integers
) -> tuple[list[_Row], Integers, int, Floats]:
    """The clauses that most separate the first two classes; and the votes, number and heat of all that fire."""
    rows, totals, count = list[_Row](), np.zeros(len(classes), np.int64), 0
    heat = np.zeros((len(classes), *image.shape[:2]))
    for index, (specialist, view) in enumerate(zip(model.specialists, views, strict=True)):
        encoded, geometry = EncodedImages(specialist.view, image[None]), specialist.clauses.geometry
        fired, planes = np.flatnonzero(encoded.fired(specialist.clauses)[:, 0]), encoded.planes(0)
        count += len(fired)
        for chosen in chunks(fired, geometry.patch_rows * geometry.patch_columns):
            clauses, votes = specialist.clauses.take(chosen), specialist.class_weights(classes, chosen)
            places = matches(clauses, planes)
            totals += votes.sum(0)
            heat += pixel_heat(cell_heat(clauses, places, votes), view, *image.shape[:2])
            ranked = np.argsort(-np.abs(votes[:, 0] - votes[:, 1]), kind="stable")
            for top in ranked[votes[ranked].any(1)][:_CLAUSES]:
                rows.append(_Row(ClauseId(index, int(chosen[top])), votes[top].tolist(), np.argwhere(places[top])))
            rows = sorted(rows, key=lambda row: -abs(row.votes[0] - row.votes[1]))[:_CLAUSES]
    return sorted(rows, key=lambda row: row.votes[1] - row.votes[0]), totals, count, heat


def _features(readings: Readings, example: Example, heat: Floats) -> list[dict[str, Any]]:
    heat = _scaled(heat.reshape(len(heat), -1)[:, : readings.features])
    return [
        {
            "feature": feature,
            "name": feature_name(readings, feature),
            "value": feature_value(readings, feature, example),
            "heat": heat[:, feature].round(2).tolist(),
        }
        for feature in np.sort(np.argsort(-np.abs(heat).max(0), kind="stable")[:_FEATURES]).tolist()
    ]


def _scaled(heat: Floats) -> Floats:
    """From −1 to 1. The hottest hundredth is clipped, or it would leave the rest too pale to see."""
    sizes = np.abs(heat[heat != 0])
    return (heat / np.quantile(sizes, 0.99)).clip(-1, 1) if len(sizes) else heat


def cell_heat(clauses: Clauses, places: Bits, votes: Integers) -> Floats:
    """(classes, height, width) of the view. A vote is shared evenly by the clause's matches and its literals' cells."""
    geometry, count = clauses.geometry, len(clauses)
    row, column, _, _ = decode_literals(geometry, clauses.literals)
    # A clause with no literal but its box counts at its window's corner.
    bare = np.flatnonzero(clauses.lengths == 0)
    owners = np.concatenate([np.repeat(np.arange(count), clauses.lengths), bare])
    cells = np.concatenate([row * geometry.window_width + column, np.zeros_like(bare)])
    flat = places.reshape(count, -1)
    shares = (votes / (np.count_nonzero(flat, axis=1) * np.maximum(clauses.lengths, 1))[:, None]).astype(np.float32)
    heat, order = np.zeros((votes.shape[1], geometry.height, geometry.width)), np.argsort(cells, kind="stable")
    used, starts = np.unique(cells[order], return_index=True)
    for cell, users in zip(used.tolist(), np.split(owners[order], starts[1:]), strict=True):
        top, left = divmod(cell, geometry.window_width)
        added = (shares[users].T @ flat[users].astype(np.float32)).reshape(-1, *places.shape[1:])
        heat[:, top : top + geometry.patch_rows, left : left + geometry.patch_columns] += added
    return heat


def pixel_heat(heat: Floats, view: ViewDescription, height: int, width: int) -> Floats:
    """Spreads each cell's heat over the pixels that it reads. Cells that are not places add none."""
    if (reach := view.reach) is None:
        return np.zeros((len(heat), height, width))

    def spread(pixels: int, cells: int, first: int, stop: int) -> Floats:
        # Past the border, the border pixel is read again.
        read = np.clip(np.arange(cells)[:, None] * view.block + np.arange(first, stop), 0, pixels - 1)
        return np.stack([np.bincount(each, minlength=pixels) for each in read]) / (stop - first)

    return spread(height, heat.shape[1], *reach[:2]).T @ heat @ spread(width, heat.shape[2], *reach[2:])


def _painted(heat: Floats) -> Bytes:
    """Blue, green, red and alpha, for heat from −1 to 1."""
    colours = np.where(heat[..., None] >= 0, _FOR, _AGAINST)
    return np.dstack([colours, np.rint(230 * np.abs(heat) ** 0.8)]).astype(np.uint8)
