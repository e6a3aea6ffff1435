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

_GROUP = 16  # literals between checks for an early exit, each of which risks a mispredicted branch
_ALL_LANES = (1 << CHUNK) - 1


@inlined
def stage(images: Words, image: int, tables: Tables, scratch: Scratch) -> None:
    """Puts an image's planes and their negations in the tile."""
    words, vector = images.shape[2], splat(0, LANES)
    first = 2 * words * image
    for copy in range(len(tables.copies)):
        shift, at = tables.copies[copy, 0], tables.copies[copy, 1]
        for word in range(0, words, LANES):
            bits = funnel_shift(
                load(images, first + word, vector), load(images, first + word + 1, vector), shift
            )
            store(scratch.tile, at + 4 * word, bits)
            store(scratch.tile, at + 4 * (words + word), ~bits)
    for word in range(0, words, LANES):
        prefetch(images, first + words + word)


@inlined
def _match_chunk(
    like: Vector, at: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch
) -> Vector:
    """The patches, from byte `at` of a span, on which every literal of the clause holds."""
    tile, size, capacity = scratch.tile, bank.sizes[clause], bank.lists.shape[1]
    match = load(tile, fixed.patches + at, like)
    for first in range(0, min(size, capacity), _GROUP):
        for entry in range(_GROUP):
            match &= load(tile, at + bank.lists[clause, np.uint64(first + entry)], like)
        if not nonzero_lanes(match):
            return match
    if size > capacity:
        for word in range(2 * fixed.feature_words):
            bits = np.int64(bank.automata[clause, -1, word])
            while bits:
                match &= load(tile, at + tables.offsets[32 * word + trailing_zeros(bits)], like)
                bits &= bits - 1
    return match


@inlined
def fires(like: Vector, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> bool:
    """`like` is a chunk wide, or narrower if it still covers the span."""
    at = 0
    while True:
        found = nonzero_lanes(_match_chunk(like, at, clause, fixed, tables, bank, scratch)) != 0
        at += 4 * CHUNK
        if at >= fixed.span_bytes or found:
            return found


@inlined
def pick_patch(draw: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> int:
    """One of the patches that a firing clause matches, uniformly, as its bit in a span."""
    span, count = scratch.span, 0
    for first in range(0, len(span), CHUNK):
        store(span, first, _match_chunk(splat(0, CHUNK), 4 * first, clause, fixed, tables, bank, scratch))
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
        same = (
            nonzero_lanes(load(bank.lists, clause * capacity + first, splat(0, CHUNK)) ^ offset) ^ _ALL_LANES
        )
        if same:
            bank.lists[clause, first + trailing_zeros(same)] = bank.lists[clause, size - 1]
            break
    bank.lists[clause, size - 1] = fixed.patches
    bank.sizes[clause] = size - 1
    return True
