"""The account of one image: which clauses fired, where, and how their votes make the class sums."""

from typing import Any, NamedTuple

import numpy as np

from clausewright import Composite, Readings
from clausewright.arrays import Bytes, Integers

from .cards import Cards
from .examples import Example
from .features import feature_name, feature_value
from .heat import cell_heat, painted, pixel_heat
from .matching import ClauseId, Seen, chunks, matches, take, votes_of
from .measures import Floats
from .pictures import Album, png, shrunk
from .sight import Sight

_CLAUSES, _CLASSES, _PLACES, _FEATURES, _HEAT_SIDE = 10, 10, 256, 16, 48


class _Row(NamedTuple):
    clause: ClauseId
    votes: list[int]
    places: Integers


def decision(model: Composite, sights: list[Sight], example: Example, cards: Cards, album: Album) -> dict[str, Any]:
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
    rows, totals, fired, heat = _follow(model, sights, example.image, np.array(classes))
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
    if isinstance(model.capture, Readings):
        return account | {"features": _features(model.capture, example, heat)}
    heats = _scaled(np.stack([shrunk(each, _HEAT_SIDE) for each in heat]))
    return account | {"picture": album.add(example.item, example.image), "heat": [png(painted(h)) for h in heats]}


def _follow(
    model: Composite, sights: list[Sight], image: Bytes, classes: Integers
) -> tuple[list[_Row], Integers, int, Floats]:
    """The clauses that most separate the first two classes; and the votes, number and heat of all that fire."""
    rows, totals, count = list[_Row](), np.zeros(len(classes), np.int64), 0
    heat = np.zeros((len(classes), *image.shape[:2]))
    for index, (specialist, sight) in enumerate(zip(model.specialists, sights, strict=True)):
        seen, geometry = Seen(specialist.view, image[None]), specialist.clauses.geometry
        fired, planes = np.flatnonzero(seen.fired(specialist.clauses)[:, 0]), seen.planes(0)
        count += len(fired)
        for chosen in chunks(fired, geometry.patch_rows * geometry.patch_columns):
            clauses, votes = take(specialist.clauses, chosen), votes_of(specialist, chosen, classes)
            places = matches(clauses, planes)
            totals += votes.sum(0)
            heat += pixel_heat(cell_heat(clauses, places, votes), sight, *image.shape[:2])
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
