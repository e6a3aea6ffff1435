"""A Tsetlin machine while it learns: its automata and weights, and the memory layout that both kernels use.

An **image** is two strings of bits: its planes one after another, then its bits by (row, column, plane).
Patch (y, x) is bit y · width + x of a **span**. A pixel literal at every patch at once is thus a span read
from some offset in the first string, and one patch's features are a few runs of the second.

A **tile** holds all that a literal can name: the planes, their negations, and constant spans for the position
literals. A clause is a list of offsets in the tile.

A clause's **automata** are bit-sliced, shaped (8, words): slice 7 says which literals it includes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from clausewright import Clauses, Geometry
from clausewright.arrays import Bits, Images, Integers, Words
from clausewright.parallel import Progress
from clausewright.simd import LANES, aligned_zeros, kernel, trailing_zeros
from clausewright.specialist import decode_literals
from clausewright.views import View

from .augmentation import Transforms
from .randomness import Epoch, coin_table, draw_epoch
from .recipe import Rule

CHUNK = 32
"""Words of a span that are matched together: a warp, or two AVX-512 vectors."""

_LONGEST_LIST = 256

SLICES = 8


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pack_words(bits: Bits, words: int) -> Words:
    """Packs the last axis into `words` words, lowest bit first."""
    packed = np.zeros((*bits.shape[:-1], 4 * words), np.uint8)
    packed[..., : -(-bits.shape[-1] // 8)] = np.packbits(bits, axis=-1, bitorder="little")
    return packed.view(np.uint32)


@dataclass(frozen=True)
class MemoryLayout:
    """Says where each bit of an image, a tile and a clause's automata lies."""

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


class Machine:
    """Class k owns clauses k · clauses_per_class onwards; the first half of them are positive."""

    def __init__(self, geometry: Geometry, rule: Rule, classes: int, seed: int) -> None:
        self.geometry, self.rule, self.classes, self.seed = geometry, rule, classes, seed
        self.layout = MemoryLayout(geometry)
        self.clause_count = classes * rule.clauses_per_class
        self.most_literals = rule.most_literals(geometry.literals)
        self.coins = coin_table(seed, rule.s, self.layout.words)
        self.automata = aligned_zeros((self.clause_count, SLICES, self.layout.words), np.uint32)
        self.automata[:, :-1] = self.layout.literal_mask  # state 127
        self.weights = np.tile(np.repeat(np.array([1, -1], np.int32), rule.clauses_per_class // 2), classes)

    def draw_epoch(self, number: int, labels: Integers) -> Epoch:
        return draw_epoch(self.seed, number, labels, self.classes, self.clause_count, self.rule.drop)


class Learner(Protocol):
    """A kernel that is bound to one machine and its packed training images."""

    def set_images(self, view: View, images: Images, transforms: Transforms) -> None:
        """Replaces the packed images with `transforms` of `images`, which do not change from call to call."""

    def learn(self, epoch: Epoch, progress: Progress) -> None:
        """Runs one epoch, after which the machine's arrays are up to date."""


def frozen_clauses(layout: MemoryLayout, automata: Words) -> Clauses:
    """Reads the clauses off the automata. It equals `Clauses.from_include`, but visits only the included literals."""
    geometry, include = layout.geometry, automata[:, -1]
    include.flags.writeable = False  # or the kernel would be compiled once more for a checkpoint's
    sizes = np.bitwise_count(include).sum(1)
    starts, literals = np.zeros(len(include) + 1, np.int64), np.empty(int(sizes.sum()) + 1, np.int32)
    boxes = np.outer(sizes > 0, np.array([0, geometry.patch_rows, 0, geometry.patch_columns], np.int16))
    _freeze(include, layout.feature_words, geometry.patch_rows - 1, geometry.position_features, starts, literals, boxes)
    return Clauses(geometry, starts, literals[: starts[-1]], boxes)


@kernel
def _freeze(
    include: Words, words: int, rows: int, positions: int, starts: Integers, literals: Integers, boxes: Integers
) -> None:
    count = 0
    for clause, box in enumerate(boxes):
        for word in range(words):
            plain, negated = np.int64(include[clause, word]), np.int64(include[clause, words + word])
            bits = plain | negated
            while bits:
                bit = trailing_zeros(bits)
                feature, bits = 32 * word + bit, bits & bits - 1
                if feature >= positions:
                    literals[count] = 2 * (feature - positions)
                    count += plain >> bit & 1
                    literals[count] = 2 * (feature - positions) + 1
                    count += negated >> bit & 1
                    continue
                side, edge = (0, feature + 1) if feature < rows else (2, feature - rows + 1)
                if plain >> bit & 1:
                    box[side] = edge
                if negated >> bit & 1:
                    box[side + 1] = min(box[side + 1], edge)
        starts[clause + 1] = count
