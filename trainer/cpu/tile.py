"""The CPU's tile: copies of an image's planes, each followed by its negation, and then the layout's constant spans.

A CPU loads from whole bytes, so the planes are copied for each shift that a literal needs. A load is faster still from
the start of a cache line, so where many clauses repay it, each pixel literal gets a copy of its own.
"""

import numpy as np

from clausewright.arrays import Bytes, Words
from clausewright.simd import LANES, aligned_zeros, funnel_shift, inlined, load, splat, store

from ..layout import CHUNK, Layout
from .structures import PIXELS_WORD, Constants, Scratch, Tables

_MOST_WORDS = 48 << 10  # of those copies, so that they stay in the second-level cache


class Tile:
    def __init__(self, layout: Layout, clauses: int) -> None:
        """`clauses` are matched against each image."""
        geometry, bits = layout.geometry, layout.literal_offsets()
        span_words = -(-layout.span_bits // (32 * LANES)) * LANES
        own_copies = 2 * geometry.pixel_features <= min(clauses, _MOST_WORDS // span_words) and span_words > LANES
        self.copy_words = span_words if own_copies else layout.string_words

        negated, pixels = np.divmod(bits, 32 * layout.string_words)
        starts = np.where(negated > 1, 0, pixels if own_copies else pixels & 7)
        self.copies, copy = np.unique(starts, return_inverse=True)
        self.patches = 8 * self.copy_words * len(self.copies)
        copied = 4 * self.copy_words * (2 * copy + negated) + (pixels - starts) // 8
        constant = self.patches + bits // 8 - 4 * layout.patches_word
        self.offsets = np.where(negated > 1, constant, copied).astype(np.uint32)
        self._constants = layout.blank_tile()[layout.patches_word :].view(np.uint8)

    def blank(self) -> Bytes:
        tile = aligned_zeros((self.patches + len(self._constants) + 4 * CHUNK,), np.uint8)
        tile[self.patches :][: len(self._constants)] = self._constants
        return tile


@inlined
def stage(images: Words, image: int, fixed: Constants, tables: Tables, scratch: Scratch) -> None:
    """Puts an image's first string in the tile, and its second in `scratch.source`."""
    first, words, vector = 2 * images.shape[2] * image, fixed.copy_words, splat(0, LANES)
    for copy, start in enumerate(tables.copies):
        for word in range(0, words, LANES):
            at = first + (start >> 5) + word
            bits = funnel_shift(load(images, at, vector), load(images, at + 1, vector), start)
            store(scratch.tile, 4 * (2 * copy * words + word), bits)
            store(scratch.tile, 4 * ((2 * copy + 1) * words + word), ~bits)
    for word in range(0, images.shape[2], LANES):
        store(scratch.source, PIXELS_WORD + word, load(images, first + images.shape[2] + word, vector))
