"""Finds the patches that a clause matches."""

import numpy as np

from clausewright.arrays import Bits
from clausewright.simd import Vector, inlined, load, nonzero_lanes, splat, store, trailing_zeros

from ..layout import CHUNK
from .erasing import settle
from .lists import GROUP
from .structures import Bank, Constants, Scratch, Tables

BLOCK = 48  # clauses sifted together, whose partial matches stay in the first-level cache


@inlined
def _and_group(match: Vector, at: int, clause: int, first: int, bank: Bank, scratch: Scratch) -> Vector:
    """Narrows `match`, the patches from byte `at` of a span, by a group of the clause's listed literals."""
    for entry in range(GROUP):
        match &= load(scratch.tile, at + bank.offsets[np.uint64(clause), np.uint64(first + entry)], match)
    return match


@inlined
def and_all(at: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> Vector:
    """The patches, from byte `at` of a span, on which every literal of the clause holds."""
    match = load(scratch.tile, fixed.patches + at, splat(0, CHUNK))
    if not bank.unlisted[clause]:
        for first in range(0, bank.listed[clause], GROUP):
            match = _and_group(match, at, clause, first, bank, scratch)
        return match
    for word in range(2 * fixed.feature_words):
        bits = np.int64(bank.automata[clause, -1, word])
        while bits:
            match &= load(scratch.tile, at + tables.offsets[32 * word + trailing_zeros(bits)], match)
            bits &= bits - 1
        if not nonzero_lanes(match):
            break
    return match


@inlined
def _sift(
    match: Vector, at: int, base: int, slot: int, first: int, kept: int, fired: Bits, bank: Bank, scratch: Scratch
) -> int:
    """Tries one more group of a clause's literals, and keeps it as survivor `kept` if it is still undecided."""
    match = _and_group(match, at, base + slot, first, bank, scratch)
    alive, unfinished = nonzero_lanes(match) != 0, bank.listed[np.uint64(base + slot)] > first + GROUP
    store(scratch.partial_matches, kept * CHUNK, match)
    scratch.survivors[np.uint64(kept)] = slot
    fired[np.uint64(slot)] |= alive & (not unfinished)
    return kept + (alive & unfinished)


@inlined
def _match_lists(
    like: Vector, base: int, count: int, fired: Bits, fixed: Constants, bank: Bank, scratch: Scratch
) -> None:
    """`like` is a chunk, or as much as the span needs.

    Whether a clause fails early is too random for a branch. So a block of clauses is sifted a group of literals at a
    time, and only the survivors go on to the next group.
    """
    for slot in range(count):
        fired[slot] = False
    for at in range(0, fixed.span_bytes, 4 * CHUNK):
        patches = load(scratch.tile, fixed.patches + at, like)
        for block in range(0, count, BLOCK):
            first = kept = np.int64(0)  # a plain 0 would have Numba compile `_sift` once more for it
            for slot in range(block, min(block + BLOCK, count)):
                if at == 0 or not fired[slot]:
                    kept = _sift(patches, at, base, slot, first, kept, fired, bank, scratch)
            while kept:
                first, survivors, kept = first + GROUP, kept, np.int64(0)
                for entry in range(survivors):
                    match = load(scratch.partial_matches, entry * CHUNK, like)
                    kept = _sift(match, at, base, np.int64(scratch.survivors[entry]), first, kept, fired, bank, scratch)


@inlined
def find_fired(
    base: int, count: int, fired: Bits, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch
) -> None:
    """Sets `fired` for `count` clauses from `base` on. Those that fire then know their size."""
    if fixed.span_bytes <= 32:
        _match_lists(splat(0, 8), base, count, fired, fixed, bank, scratch)
    elif fixed.span_bytes <= 64:
        _match_lists(splat(0, 16), base, count, fired, fixed, bank, scratch)
    else:
        _match_lists(splat(0, CHUNK), base, count, fired, fixed, bank, scratch)
    # A list that leaves literals out can only rule a clause out. That is rare, so a vector loop looks for it first.
    unlisted, doubtful = bank.unlisted[base:], False
    for slot in range(count):
        doubtful |= fired[slot] & (unlisted[slot] > 0)
    for slot in range(count * doubtful):
        if fired[slot] & (unlisted[slot] > 0):
            settle(base + slot, fixed, tables, bank)
            fired[slot] = False
            for at in range(0, fixed.span_bytes, 4 * CHUNK):
                fired[slot] |= nonzero_lanes(and_all(at, base + slot, fixed, tables, bank, scratch)) != 0
