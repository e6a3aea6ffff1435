"""How much of a model a set of images puts to the test."""

import numpy as np

from clausewright import Composite
from clausewright.arrays import Images, Integers
from clausewright.parallel import batches

_BATCH = 64


def firing_counts(model: Composite, images: Images) -> Integers:
    """For every clause, specialist after specialist, the number of images on which it fires."""
    from clausewright.inference import Matcher, slice_views  # Numba must not load inside the simulator

    counts = []
    for specialist in model.specialists:
        matcher, count = Matcher(specialist.clauses), np.zeros(len(specialist.clauses), np.int64)
        for batch in batches(len(images), _BATCH):
            fired = matcher.fired(slice_views([specialist.view], images[batch])[0])
            count += np.unpackbits(fired, axis=1, count=len(images[batch]), bitorder="little").sum(1, np.int64)
        counts.append(count)
    return np.concatenate(counts)
