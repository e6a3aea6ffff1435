"""Images as the beats of a core's input streams."""

import numpy as np
from numpy.typing import NDArray

from clausewright.arrays import Images, describe_shape
from clausewright.errors import require
from clausewright.parallel import batches

from .ports import InputStream

Beats = NDArray[np.uint8]
"""(beats, bytes), the lowest byte first."""

_VIEW_BATCH = 256


def input_beats(stream: InputStream, images: Images) -> Beats:
    view = stream.host_view
    if view is None:
        return images.reshape(len(images) * stream.beats, -1)
    parts = []
    for batch in batches(len(images), _VIEW_BATCH):
        bits = view.planes(images[batch]).transpose(0, 2, 3, 1)
        require(
            bits.shape[1:] == stream.shape,
            f"view {view.name!r} gives {describe_shape(bits.shape[1:])} bits, "
            f"but the model's clauses are for {describe_shape(stream.shape)}",
        )
        parts.append(np.packbits(bits.reshape(-1, stream.payload_bits), axis=1, bitorder="little"))
    return np.concatenate(parts)
