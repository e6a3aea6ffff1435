"""How much memory a compression will take."""

from collections.abc import Sequence

from clausewright import Geometry, Split
from clausewright.simd import LINE
from clausewright.transposition import LINE_BITS

from .compressor import epoch_length
from .judge import MOST_IMAGES
from .patches import slot_bytes
from .refinement import BLOCK_BYTES, BYTES_PER_SLOT_BYTE
from .sample import MOST_BYTES, batch_bytes

_BYTES_PER_WEIGHT = 64  # the refit's arrays, and the temporaries of rounding
_BYTES_PER_CLAUSE = 2000  # the temporaries of simplifying
_BYTES_PER_PLACE = 100  # and of doing so at first, when each row is as wide as its bank's longest clause
_BYTES_PER_IMAGE = 400  # an epoch's variations
_BATCHES_PER_THREAD = 8
_BYTES_PER_BELIEF = 80


def sample_bytes(geometries: Sequence[Geometry], clauses: int, train: Split) -> int:
    """What refinement's sample takes, on either device."""
    batch, images = batch_bytes(geometries, clauses), min(MOST_IMAGES, epoch_length(len(train)))
    return (
        max(batch, min(MOST_BYTES, batch * images // LINE_BITS)) + images * len(train.class_names) * _BYTES_PER_BELIEF
    )


def peak_bytes(banks: Sequence[tuple[Geometry, int, int]], target: int, train: Split, threads: int) -> int:
    """An estimate from above, beyond the images, for banks of these geometries, sizes and longest clauses."""
    geometries, classes = [geometry for geometry, _, _ in banks], len(train.class_names)
    clauses = max(target, sum(count for _, count, _ in banks))
    batch, slot = batch_bytes(geometries, clauses), max(map(slot_bytes, geometries))
    sample = sample_bytes(geometries, clauses, train)
    thread = batch + 2 * LINE_BITS * train.images[0].size + _BATCHES_PER_THREAD * LINE * clauses
    thread += max(BLOCK_BYTES, BYTES_PER_SLOT_BYTE * slot) + LINE_BITS * slot
    model = clauses * (classes * _BYTES_PER_WEIGHT + _BYTES_PER_CLAUSE)
    places = sum(count * longest for _, count, longest in banks)
    return max(2 * sample + threads * thread, places * _BYTES_PER_PLACE) + model + len(train) * _BYTES_PER_IMAGE
