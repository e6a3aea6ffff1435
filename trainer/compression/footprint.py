"""How much memory a compression will take."""

from collections.abc import Sequence

from clausewright import Geometry, Split
from clausewright.simd import LINE
from clausewright.transposition import LINE_BITS

from .patches import slot_bytes
from .refinement import BLOCK_BYTES, BYTES_PER_SLOT_BYTE
from .sample import MOST_BYTES, MOST_IMAGES, batch_bytes

_BYTES_PER_WEIGHT = 64  # the refit's arrays, and the temporaries of rounding
_BYTES_PER_CLAUSE = 2000  # the temporaries of simplifying
_BYTES_PER_IMAGE = 400  # an epoch's variations
_BATCHES_PER_THREAD = 8
_BYTES_PER_BELIEF = 80


def peak_bytes(banks: Sequence[tuple[Geometry, int]], target: int, train: Split, threads: int) -> int:
    """An estimate from above, for banks of these geometries and sizes, beyond the images themselves."""
    geometries, classes = [geometry for geometry, _ in banks], len(train.class_names)
    clauses = max(target, sum(count for _, count in banks))
    batch, slot = batch_bytes(geometries, clauses), max(map(slot_bytes, geometries))
    sample = max(batch, min(MOST_BYTES, batch * MOST_IMAGES // LINE_BITS)) + MOST_IMAGES * classes * _BYTES_PER_BELIEF
    thread = batch + 2 * LINE_BITS * train.images[0].size + _BATCHES_PER_THREAD * LINE * clauses
    thread += max(BLOCK_BYTES, BYTES_PER_SLOT_BYTE * slot) + LINE_BITS * slot
    model = clauses * (classes * _BYTES_PER_WEIGHT + _BYTES_PER_CLAUSE)
    return 2 * sample + threads * thread + model + len(train) * _BYTES_PER_IMAGE
