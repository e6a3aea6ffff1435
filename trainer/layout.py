"""Where each bit lies, for both kernels.

An **image** is two strings of bits: its planes one after another, then its bits by (row, column, plane).
Patch (y, x) is bit y · width + x of a **span**. A pixel literal at every patch at once is thus a span read
from some offset in the first string, and one patch's features are a few runs of the second.

A **tile** holds all that a literal can name: the planes, their negations, and constant spans for the position
literals. A clause is a list of offsets in the tile.

A clause's **automata** are bit-sliced, shaped (8, words): slice 7 says which literals it includes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clausewright import Geometry
from clausewright.arrays import Bits, Integers, Words
from clausewright.clauses import decode_literals
from clausewright.simd import LANES

CHUNK = 32
"""Words of a span that are matched together: a warp, or two AVX-512 vectors."""

_LONGEST_LIST = 256


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pack_words(bits: Bits, words: int) -> Words:
    """Packs the last axis into `words` words, lowest bit first."""
    packed = np.zeros((*bits.shape[:-1], 4 * words), np.uint8)
    packed[..., : -(-bits.shape[-1] // 8)] = np.packbits(bits, axis=-1, bitorder="little")
    return packed.view(np.uint32)


@dataclass(frozen=True)
class Layout:
    geometry: Geometry

    @property
    def feature_words(self) -> int:
        """Words that hold the features. As many again hold their negations."""
        return -(-self.geometry.features // 32)

    @property
    def words(self) -> int:
        """Words in a slice of automata."""
        return _round_up(2 * self.feature_words, LANES)

    @property
    def string_words(self) -> int:
        """Words in each of an image's strings. Two are spare, so that a 64-bit read stays inside."""
        return _round_up(-(-self.geometry.view_bits // 32) + 2, LANES)

    @property
    def span_bits(self) -> int:
        return (self.geometry.patch_rows - 1) * self.geometry.width + self.geometry.patch_columns

    @property
    def span_words(self) -> int:
        return _round_up(self.span_bits, 32 * CHUNK) // 32

    @property
    def patches_word(self) -> int:
        """Where the tile has the span that is set at every patch. It pads lists, as it changes no match."""
        return 2 * self.string_words

    @property
    def tile_words(self) -> int:
        return self.patches_word + (1 + 2 * self.geometry.position_features) * self.span_words + LANES

    def list_capacity(self, most_literals: int) -> int:
        """Room in a clause's list. The budget is soft, so a rare longer clause is checked from its automata."""
        return _round_up(min(2 * most_literals, self.geometry.literals, _LONGEST_LIST), 32)

    @cached_property
    def literal_mask(self) -> Words:
        """Which bits of a slice are literals."""
        return self.pack_literals(np.ones(self.geometry.literals, np.bool_))

    def pack_literals(self, bits: Bits) -> Words:
        halves = pack_words(bits.reshape(2, -1), self.feature_words).ravel()
        return np.pad(halves, (0, self.words - len(halves)))

    def unpack_literals(self, words: Words) -> Bits:
        """(…, words) to (…, literals)."""
        halves = np.ascontiguousarray(words[..., : 2 * self.feature_words]).reshape(*words.shape[:-1], 2, -1)
        bits = np.unpackbits(halves.view(np.uint8), axis=-1, count=self.geometry.features, bitorder="little")
        return bits.reshape(*words.shape[:-1], -1).view(np.bool_)

    def blank_tile(self) -> Words:
        """A tile with its constant spans, and no image yet."""
        geometry = self.geometry
        y, x = np.divmod(np.arange(self.span_bits), geometry.width)
        above = [
            pack_words(coordinate > threshold, self.span_words)
            for coordinate, size in ((y, geometry.patch_rows), (x, geometry.patch_columns))
            for threshold in range(size - 1)
        ]
        spans = np.ravel([pack_words(x < geometry.patch_columns, self.span_words), *above, *(~s for s in above)])
        return np.pad(spans, (self.patches_word, LANES))

    def literal_offsets(self) -> Integers:
        """For each bit of a slice, the bit of the tile at which its literal's span starts."""
        geometry, positions = self.geometry, self.geometry.position_features
        row, column, plane, _ = decode_literals(geometry, 2 * np.arange(geometry.pixel_features))
        pixels = (plane * geometry.height + row) * geometry.width + column
        spans = 32 * (self.patches_word + self.span_words * (1 + np.arange(2 * positions).reshape(2, -1)))
        offsets = np.zeros((2, 32 * self.feature_words), np.int64)
        offsets[:, :positions] = spans
        offsets[:, positions : geometry.features] = pixels, pixels + 32 * self.string_words
        return offsets.ravel()
