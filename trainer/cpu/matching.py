"""Finds the patches that a clause matches, and keeps its list of literals."""

import numpy as np

from clausewright.arrays import Words
from clausewright.simd import (
    LANES,
    Vector,
    funnel_shift,
    inlined,
    load,
    load64,
    nonzero_lanes,
    popcount,
    prefetch,
    splat,
    store,
    trailing_zeros,
)

from ..layout import CHUNK
from .structures import Bank, Constants, Scratch, Tables

BLOCK = 48  # clauses sifted together, whose partial matches stay in the first-level cache
_GROUP = 8  # literals tried between siftings
_ALL_LANES = (1 << CHUNK) - 1


@inlined
def stage(images: Words, image: int, tables: Tables, scratch: Scratch) -> None:
    """Puts an image's planes and their negations in the tile."""
    words, vector = images.shape[2], splat(0, LANES)
    first = 2 * words * image
    for copy in range(len(tables.copies)):
        shift, at = tables.copies[copy, 0], tables.copies[copy, 1]
        for word in range(0, words, LANES):
            bits = funnel_shift(load(images, first + word, vector), load(images, first + word + 1, vector), shift)
            store(scratch.tile, at + 4 * word, bits)
            store(scratch.tile, at + 4 * (words + word), ~bits)
    for word in range(0, words, LANES):
        prefetch(images, first + words + word)


@inlined
def _and_group(match: Vector, at: int, clause: int, first: int, bank: Bank, scratch: Scratch) -> Vector:
    """Narrows `match`, the patches from byte `at` of a span, by a group of the clause's listed literals."""
    for entry in range(_GROUP):
        match &= load(scratch.tile, at + bank.lists[np.uint64(clause), np.uint64(first + entry)], match)
    return match


@inlined
def _and_all(
    like: Vector, at: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch
) -> Vector:
    """The patches, from byte `at` of a span, on which every literal of the clause holds."""
    match = load(scratch.tile, fixed.patches + at, like)
    if bank.sizes[clause] <= bank.lists.shape[1]:
        for first in range(0, bank.sizes[clause], _GROUP):
            match = _and_group(match, at, clause, first, bank, scratch)
        return match
    for word in range(2 * fixed.feature_words):
        bits = np.int64(bank.automata[clause, -1, word])
        while bits:
            match &= load(scratch.tile, at + tables.offsets[32 * word + trailing_zeros(bits)], like)
            bits &= bits - 1
    return match


@inlined
def _sift(match: Vector, at: int, base: int, slot: int, first: int, kept: int, bank: Bank, scratch: Scratch) -> int:
    """Tries one more group of a clause's literals, and keeps it as survivor `kept` if it is still undecided."""
    match = _and_group(match, at, base + slot, first, bank, scratch)
    alive, unfinished = nonzero_lanes(match) != 0, bank.sizes[np.uint64(base + slot)] > first + _GROUP
    store(scratch.partial_matches, kept * CHUNK, match)
    scratch.survivors[np.uint64(kept)] = slot
    scratch.fired[np.uint64(slot)] |= alive & (not unfinished)
    return kept + (alive & unfinished)


@inlined
def find_fired(like: Vector, base: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> None:
    """Sets `scratch.fired` for the class whose first clause is `base`. `like` is a chunk, or as much as the span needs.

    Whether a clause fails early is too random for a branch. So a block of clauses is sifted a group of literals at a
    time, and only the survivors go on to the next group.
    """
    for slot in range(fixed.clauses_per_class):
        scratch.fired[slot] = False
    for at in range(0, fixed.span_bytes, 4 * CHUNK):
        patches = load(scratch.tile, fixed.patches + at, like)
        for block in range(0, fixed.clauses_per_class, BLOCK):
            kept = 0
            for slot in range(block, min(block + BLOCK, fixed.clauses_per_class)):
                if at == 0 or not scratch.fired[slot]:
                    kept = _sift(patches, at, base, slot, 0, kept, bank, scratch)
            first = _GROUP
            while kept and first < bank.lists.shape[1]:
                survivors, kept = kept, 0
                for entry in range(survivors):
                    match = load(scratch.partial_matches, entry * CHUNK, like)
                    kept = _sift(match, at, base, scratch.survivors[entry], first, kept, bank, scratch)
                first += _GROUP
            for slot in scratch.survivors[:kept]:  # longer than their lists
                scratch.fired[slot] = nonzero_lanes(_and_all(like, at, base + slot, fixed, tables, bank, scratch)) != 0


@inlined
def pick_patch(draw: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> int:
    """One of the patches that a firing clause matches, uniformly, as its bit in a span."""
    span, count = scratch.span, 0
    for first in range(0, len(span), CHUNK):
        store(span, first, _and_all(splat(0, CHUNK), 4 * first, clause, fixed, tables, bank, scratch))
        for word in range(0, CHUNK, 2):
            count += popcount(load64(span, first + word))
    rank = np.int64(draw) * count >> 32
    # Counting, and not searching, leaves no branch to mispredict.
    seen = before = chosen = 0
    for word in range(0, (fixed.span_bytes + 3) // 4, 2):
        seen += popcount(load64(span, word))
        before, chosen = (seen, word + 2) if seen <= rank else (before, chosen)
    bits, bit = load64(span, chosen), 0
    for step in range(6):
        trial = bit + (32 >> step)
        bit = trial if popcount(bits & ((1 << trial) - 1)) <= rank - before else bit
    return 32 * chosen + bit


@inlined
def relist(clause: int, fixed: Constants, tables: Tables, bank: Bank) -> None:
    """Rebuilds a clause's list and size from its automata."""
    size, capacity = 0, bank.lists.shape[1]
    for word in range(2 * fixed.feature_words):
        bits = np.int64(bank.automata[clause, -1, word])
        while bits and size < capacity:
            bank.lists[clause, size] = tables.offsets[32 * word + trailing_zeros(bits)]
            size += 1
            bits &= bits - 1
        size += popcount(bits)
    for entry in range(size, capacity):
        bank.lists[clause, entry] = fixed.patches
    bank.sizes[clause] = size


@inlined
def toggle(clause: int, offset: int, included: bool, fixed: Constants, bank: Bank) -> bool:
    """Adds a literal to the list or removes it. False if the list is full and must be rebuilt."""
    size, capacity = np.int64(bank.sizes[clause]), bank.lists.shape[1]
    if size >= capacity:
        return False
    if included:
        bank.lists[clause, size] = offset
        bank.sizes[clause] = size + 1
        return True
    for first in range(0, capacity, CHUNK):
        same = nonzero_lanes(load(bank.lists, clause * capacity + first, splat(0, CHUNK)) ^ offset) ^ _ALL_LANES
        if same:
            bank.lists[clause, first + trailing_zeros(same)] = bank.lists[clause, size - 1]
            break
    bank.lists[clause, size - 1] = fixed.patches
    bank.sizes[clause] = size - 1
    return True
