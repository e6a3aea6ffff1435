"""Turns images into the strings of bits that both kernels read (see `layout.py`)."""

import numpy as np

from clausewright.arrays import Bytes, Images, Words
from clausewright.inference import slice_views
from clausewright.parallel import batches, thread_map
from clausewright.simd import aligned_zeros
from clausewright.transposition import LINE_BITS, transpose_lines
from clausewright.views import View

from .augmentation import Variations
from .layout import Layout
from .varying import vary

_BATCH_BITS = 1 << 25


def blank_strings(layout: Layout, count: int) -> Words:
    return aligned_zeros((count, 2, layout.string_words), np.uint32)


def pack_sliced(sliced: Bytes, packed: Words) -> None:
    """Fills `packed`, from `blank_strings`, with a batch from `slice_planes`."""
    height, planes, width, _ = sliced.shape
    lines = np.arange(height * planes * width).reshape(height, planes, width)
    for string, axes in enumerate([(1, 0, 2), (0, 2, 1)]):
        transpose_lines(sliced, lines.transpose(axes).ravel(), packed[:, string])


def pack_images(
    layout: Layout, view: View, images: Images, variations: Variations, packed: Words, threads: int
) -> None:
    """Fills `packed` with each of the `variations` of `images`, through `view`."""
    size = min(LINE_BITS, max(8, _BATCH_BITS // layout.geometry.view_bits))

    def pack(batch: slice) -> None:
        pack_sliced(slice_views([view], vary(images, variations[batch]))[0], packed[batch])

    list(thread_map(pack, batches(len(variations), size), threads))
