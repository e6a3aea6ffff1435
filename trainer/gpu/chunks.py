"""How many images a GPU varies and views at a time. It needs no CuPy, so that any host can plan a job."""

from collections.abc import Sequence
from math import prod

from clausewright.arrays import Shape
from clausewright.views import StreamingView, View
from clausewright.views.plain import peak_bytes

WORD_IMAGES = 32
"""A chunk is a whole number of these."""

MOST_BYTES = 4 << 30  # enough to make a launch's own cost small, and too little for a 32-bit index to overflow
_SHARE_OF_FREE = 2  # the rest is for gaps in CuPy's pool
_BYTES_PER_PLACE, _BYTES_PER_VALUE = 56, 40  # the temporaries of varying


def bytes_per_image(views: Sequence[View], shape: Shape) -> int:
    """An estimate from above of what each image of a chunk takes."""
    varying = shape[0] * shape[1] * (_BYTES_PER_PLACE + shape[2] * _BYTES_PER_VALUE)
    streaming = [view.operations for view in views if isinstance(view, StreamingView)]
    lines = sum(prod(view.output_shape(shape)) for view in views) // 8
    # A chunk's lines are still in use while the next one's are made.
    return max(varying, peak_bytes(streaming, shape)) + 2 * lines


def chunk_images(image_bytes: int, free_bytes: int) -> int:
    return max(1, min(MOST_BYTES, free_bytes // _SHARE_OF_FREE) // image_bytes // WORD_IMAGES) * WORD_IMAGES


def least_chunk_bytes(views: Sequence[View], shape: Shape) -> int:
    """The room that the smallest chunk needs."""
    return _SHARE_OF_FREE * WORD_IMAGES * bytes_per_image(views, shape)
