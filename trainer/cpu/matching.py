"""Finds the patches that a clause matches on a CPU, and picks and reads the one that it learns from."""

import numpy as np

from clausewright.arrays import Bits, Bytes, Integers, Words
from clausewright.simd import (
    LANES,
    Vector,
    aligned_zeros,
    funnel_shift,
    inlined,
    load,
    load64,
    nonzero_lanes,
    popcount,
    splat,
    store,
    trailing_zeros,
)

from ..machine import CHUNK, MemoryLayout, pack_words
from .feedback import GROUP, apply_deferred
from .structures import PIXELS_WORD, STEP_WORD, ClauseStore, Constants, Scratch, Tables

BLOCK = 48  # clauses sifted together, whose partial matches stay in the first-level cache

_MOST_COPY_WORDS = 48 << 10  # of those copies, so that they stay in the second-level cache

_BITS = 32 * LANES
_ROW, _COLUMN, _PIXEL = range(3)


class Tile:
    """The CPU's tile: copies of an image's planes, each followed by its negation, and then the constant spans.

    A CPU loads from whole bytes, so the planes are copied for each shift that a literal needs. A load is faster still
    from the start of a cache line, so where many clauses repay it, each pixel literal gets a copy of its own.
    """

    def __init__(self, layout: MemoryLayout, clauses: int) -> None:
        """`clauses` are matched against each image."""
        geometry, bits = layout.geometry, layout.literal_offsets()
        span_words = -(-layout.span_bits // (32 * LANES)) * LANES
        own_copies = 2 * geometry.pixel_features <= min(clauses, _MOST_COPY_WORDS // span_words) and span_words > LANES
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
def stage(images: Words, image: int, constants: Constants, tables: Tables, scratch: Scratch) -> None:
    """Puts an image's first string in the tile, and its second in `scratch.source`."""
    first, words, vector = 2 * images.shape[2] * image, constants.copy_words, splat(0, LANES)
    for copy, start in enumerate(tables.copies):
        for word in range(0, words, LANES):
            at = first + (start >> 5) + word
            bits = funnel_shift(load(images, at, vector), load(images, at + 1, vector), start)
            store(scratch.tile, 4 * (2 * copy * words + word), bits)
            store(scratch.tile, 4 * ((2 * copy + 1) * words + word), ~bits)
    for word in range(0, images.shape[2], LANES):
        store(scratch.source, PIXELS_WORD + word, load(images, first + images.shape[2] + word, vector))


@inlined
def _and_group(match: Vector, at: int, clause: int, first: int, clauses: ClauseStore, scratch: Scratch) -> Vector:
    """Narrows `match`, the patches from byte `at` of a span, by a group of the clause's listed literals."""
    for entry in range(GROUP):
        match &= load(scratch.tile, at + clauses.offsets[np.uint64(clause), np.uint64(first + entry)], match)
    return match


@inlined
def _and_all(
    at: int, clause: int, constants: Constants, tables: Tables, clauses: ClauseStore, scratch: Scratch
) -> Vector:
    """The patches, from byte `at` of a span, on which every literal of the clause holds."""
    match = load(scratch.tile, constants.patches + at, splat(0, CHUNK))
    if not clauses.unlisted[clause]:
        for first in range(0, clauses.listed[clause], GROUP):
            match = _and_group(match, at, clause, first, clauses, scratch)
        return match
    for word in range(2 * constants.feature_words):
        bits = np.int64(clauses.automata[clause, -1, word])
        while bits:
            match &= load(scratch.tile, at + tables.offsets[32 * word + trailing_zeros(bits)], match)
            bits &= bits - 1
        if not nonzero_lanes(match):
            break
    return match


@inlined
def _sift(
    match: Vector,
    at: int,
    base: int,
    slot: int,
    first: int,
    kept: int,
    fired: Bits,
    clauses: ClauseStore,
    scratch: Scratch,
) -> int:
    """Tries one more group of a clause's literals, and keeps it as survivor `kept` if it is still undecided."""
    match = _and_group(match, at, base + slot, first, clauses, scratch)
    alive, unfinished = nonzero_lanes(match) != 0, clauses.listed[np.uint64(base + slot)] > first + GROUP
    store(scratch.partial_matches, kept * CHUNK, match)
    scratch.survivors[np.uint64(kept)] = slot
    fired[np.uint64(slot)] |= alive & (not unfinished)
    return kept + (alive & unfinished)


@inlined
def _match_lists(
    like: Vector, base: int, count: int, fired: Bits, constants: Constants, clauses: ClauseStore, scratch: Scratch
) -> None:
    """`like` is a chunk, or as much as the span needs.

    Whether a clause fails early is too random for a branch. So a block of clauses is sifted a group of literals at a
    time, and only the survivors go on to the next group.
    """
    for slot in range(count):
        fired[slot] = False
    for at in range(0, constants.span_bytes, 4 * CHUNK):
        patches = load(scratch.tile, constants.patches + at, like)
        for block in range(0, count, BLOCK):
            first = kept = np.int64(0)  # a plain 0 would have Numba compile `_sift` once more for it
            for slot in range(block, min(block + BLOCK, count)):
                if at == 0 or not fired[slot]:
                    kept = _sift(patches, at, base, slot, first, kept, fired, clauses, scratch)
            while kept:
                first, survivors, kept = first + GROUP, kept, np.int64(0)
                for entry in range(survivors):
                    match = load(scratch.partial_matches, entry * CHUNK, like)
                    kept = _sift(
                        match, at, base, np.int64(scratch.survivors[entry]), first, kept, fired, clauses, scratch
                    )


@inlined
def find_fired(
    base: int, count: int, fired: Bits, constants: Constants, tables: Tables, clauses: ClauseStore, scratch: Scratch
) -> None:
    """Sets `fired` for `count` clauses from `base` on. Those that fire then know their size."""
    if constants.span_bytes <= 32:
        _match_lists(splat(0, 8), base, count, fired, constants, clauses, scratch)
    elif constants.span_bytes <= 64:
        _match_lists(splat(0, 16), base, count, fired, constants, clauses, scratch)
    else:
        _match_lists(splat(0, CHUNK), base, count, fired, constants, clauses, scratch)
    # A list that leaves literals out can only rule a clause out. That is rare, so a vector loop looks for it first.
    unlisted, doubtful = clauses.unlisted[base:], False
    for slot in range(count):
        doubtful |= fired[slot] & (unlisted[slot] > 0)
    for slot in range(count * doubtful):
        if fired[slot] & (unlisted[slot] > 0):
            apply_deferred(base + slot, constants, tables, clauses)
            fired[slot] = False
            for at in range(0, constants.span_bytes, 4 * CHUNK):
                fired[slot] |= nonzero_lanes(_and_all(at, base + slot, constants, tables, clauses, scratch)) != 0


def plan_runs(layout: MemoryLayout) -> tuple[Integers, Words]:
    """A patch's literals, as runs of `Scratch.source` that each lie within one vector of a slice.

    A row holds the vector's word, the bit of the source that its first lane has for patch 0, what moves that bit for
    other patches, and -1 for negations. Its mask is set where the run lies.
    """
    geometry = layout.geometry
    rows = range(0, geometry.window_height * geometry.width * geometry.planes, geometry.width * geometry.planes)
    features = [
        (geometry.patch_rows - 1, 32 * STEP_WORD, _ROW),
        (geometry.patch_columns - 1, 32 * STEP_WORD, _COLUMN),
        *((geometry.window_width * geometry.planes, 32 * PIXELS_WORD + row, _PIXEL) for row in rows),
    ]
    runs, masks, bits = [], [], np.arange(_BITS)
    for negated in range(2):
        at = negated * 32 * layout.feature_words
        for length, source, mover in features:
            for first in range(at - at % _BITS, at + length, _BITS) if length else ():
                runs.append((first // 32, source + first - at, mover, -negated))
                masks.append(pack_words((bits >= at - first) & (bits < at + length - first), LANES))
            at += length
    return np.array(runs), np.array(masks)


@inlined
def read_patch(patch: int, constants: Constants, tables: Tables, scratch: Scratch) -> None:
    """Fills `scratch.truth`. It stores only whole vectors, as one that is loaded from smaller stores has to wait."""
    vector, runs = splat(0, LANES), tables.runs
    y, x = divmod(patch, constants.width)
    for run in range(len(runs)):
        word, mover = runs[run, 0], runs[run, 2]
        bit = runs[run, 1] + (patch * constants.planes if mover == _PIXEL else -y if mover == _ROW else -x)
        bits = funnel_shift(load(scratch.source, bit >> 5, vector), load(scratch.source, (bit >> 5) + 1, vector), bit)
        mask = load(tables.run_masks, run * LANES, vector)
        store(scratch.truth, word, load(scratch.truth, word, vector) & ~mask | (bits ^ runs[run, 3]) & mask)


@inlined
def pick_patch(
    draw: int, clause: int, constants: Constants, tables: Tables, clauses: ClauseStore, scratch: Scratch
) -> int:
    """One of the patches that a firing clause matches, uniformly, as its bit in a span."""
    if constants.patch_rows == constants.patch_columns == 1:
        return 0
    span, count = scratch.span, 0
    for first in range(0, len(span), CHUNK):
        store(span, first, _and_all(4 * first, clause, constants, tables, clauses, scratch))
        for word in range(0, CHUNK, 2):
            count += popcount(load64(span, first + word))
    rank = np.int64(draw) * count >> 32
    # Counting, and not searching, leaves no branch to mispredict.
    seen = before = chosen = 0
    for word in range(0, (constants.span_bytes + 3) // 4, 2):
        seen += popcount(load64(span, word))
        before, chosen = (seen, word + 2) if seen <= rank else (before, chosen)
    bits, bit = load64(span, chosen), 0
    for step in range(6):
        trial = bit + (32 >> step)
        bit = trial if popcount(bits & ((1 << trial) - 1)) <= rank - before else bit
    return 32 * chosen + bit
