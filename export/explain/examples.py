"""The single images, or rows of readings, that the page shows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clausewright import ClausewrightError, Composite, Readings, Split
from clausewright.arrays import Bytes, Integers
from clausewright.errors import require

_RIGHT, _WRONG, _UNSURE = 4, 3, 1


class Example(NamedTuple):
    image: Bytes
    row: NDArray[Any] | None = None
    """The readings that gave the image, if they are known."""
    item: int | None = None
    label: int | None = None
    source: str | None = None
    """The file or the line that it came from, if that is known."""


def example_at(data: Split | None, item: int) -> Example:
    if data is None:
        raise ClausewrightError(f"image {item} is an index, but there is no data; give DATA, or a picture file")
    require(0 <= item < len(data), f"there is no image {item} in the data; use 0 to {len(data) - 1}")
    row = None if data.table is None else data.table[item]
    source = None if data.sources is None else str(data.sources[item])
    return Example(data.images[item], row, item, int(data.labels[item]), source)


def example_of(model: Composite, given: ArrayLike) -> Example:
    batch, readings = np.asarray(given)[None], model.capture
    image = model.check_images(batch)[0]
    if isinstance(readings, Readings) and (raw := readings.as_input(batch)) is not None:
        return Example(image, raw.ravel().view(readings.dtype))
    return Example(image)


def typical_items(model: Composite, answers: Integers, labels: Integers) -> list[int]:
    """The first few images that are right, wrong and unsure, each of another class where there is one."""
    unsure, items = answers == model.unsure, []
    for among, count in ((answers == labels, _RIGHT), ((answers != labels) & ~unsure, _WRONG), (unsure, _UNSURE)):
        found = np.flatnonzero(among)
        firsts = np.sort(found[np.unique(labels[found], return_index=True)[1]])
        items += list(dict.fromkeys([*firsts[:count].tolist(), *found[:count].tolist()]))[:count]
    return items
