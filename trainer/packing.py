"""Turns images into the strings of bits that both kernels read (see `layout.py`)."""

import numpy as np

from clausewright.arrays import Bytes, Images, Planes, Words
from clausewright.parallel import batches, thread_map
from clausewright.simd import aligned_zeros, kernel
from clausewright.views import View

from .layout import Layout, pack_words

_BATCH_BITS = 1 << 22


def pack_planes(layout: Layout, planes: Planes, packed: Words) -> None:
    """Fills `packed`, which is zero and shaped (images, 2, string words)."""
    bits = np.ascontiguousarray(planes).reshape(len(planes), layout.geometry.planes, -1)
    packed[:, 0] = pack_words(bits.reshape(len(bits), -1), layout.string_words)
    _interleave(bits.view(np.uint8), np.empty(bits.shape[2], np.uint32), packed)


def pack_images(layout: Layout, view: View, images: Images, mirror: bool, threads: int) -> Words:
    """Every image through `view`; with `mirror`, then every image again, mirrored left to right."""
    sources = [images, images[:, :, ::-1]] if mirror else [images]
    packed = aligned_zeros((len(sources), len(images), 2, layout.string_words), np.uint32)
    size = min(512, max(1, _BATCH_BITS // layout.geometry.view_bits))

    def pack(batch: slice) -> None:
        for source, destination in zip(sources, packed, strict=True):
            pack_planes(layout, view.planes(source[batch]), destination[batch])

    list(thread_map(pack, batches(len(images), size), threads))
    return packed.reshape(-1, 2, layout.string_words)


@kernel
def _interleave(bits: Bytes, gathered: Words, packed: Words) -> None:
    images, planes, pixels = bits.shape
    for image in range(images):
        string = packed[image, 1]
        for first in range(0, planes, 32):
            for pixel in range(pixels):
                gathered[pixel] = 0
            for plane in range(first, min(first + 32, planes)):
                source, flag = bits[image, plane], np.uint32(1 << (plane - first))
                for pixel in range(pixels):
                    gathered[pixel] |= flag if source[pixel] else np.uint32(0)
            for pixel in range(pixels):
                at = pixel * planes + first
                shifted = np.int64(gathered[pixel]) << (at & 31)
                string[at >> 5] |= shifted
                string[(at >> 5) + 1] |= shifted >> 32
