"""How much of a model a set of images puts to the test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clausewright import Composite
from clausewright.arrays import Images
from clausewright.parallel import batches

_BATCH = 64


class Coverage(NamedTuple):
    clauses: int
    fired: int
    """Those that fire on at least one image."""
    toggled: int
    """Those that fire on one image and not on another."""


def coverage(model: Composite, images: Images) -> Coverage:
    counts = np.sum([fired.sum(1) for fired in firings(model, images)], axis=0)
    return Coverage(len(counts), int((counts > 0).sum()), int(((counts > 0) & (counts < len(images))).sum()))


def firings(model: Composite, images: Images) -> Iterator[NDArray[np.bool_]]:
    """Batch after batch, (clauses, images): which fire. The clauses are those of specialist after specialist."""
    from clausewright.inference import slice_views  # Numba must not load inside the simulator
    from clausewright.matching import Matcher

    views = list(dict.fromkeys(each.view for each in model.specialists))
    matchers = [(views.index(each.view), Matcher(each.clauses)) for each in model.specialists]
    for batch in batches(len(images), _BATCH):
        sliced = slice_views(views, images[batch])
        packed = np.vstack([matcher.fired(sliced[view]) for view, matcher in matchers])
        yield np.unpackbits(packed, axis=1, count=len(images[batch]), bitorder="little").view(np.bool_)
