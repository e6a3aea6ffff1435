"""Keeps each clause's list of included literals."""

import numpy as np

from clausewright.simd import LANES, compact, inlined, load, nonzero_lanes, popcount, splat, store, trailing_zeros

from ..machine import SLICES
from .structures import Bank, Constants, Tables

GROUP = 8  # literals that are matched together. A list is followed by so many that hold everywhere
STATE_SHIFT = 24
LISTABLE_WORDS = (1 << STATE_SHIFT) // 32  # the literals past these have no number that fits beside a state
INCLUDED = 128


@inlined
def room(bank: Bank) -> int:
    return bank.offsets.shape[1] - GROUP


@inlined
def put(clause: int, entry: int, literal: int, state: int, tables: Tables, bank: Bank) -> None:
    bank.offsets[np.uint64(clause), np.uint64(entry)] = tables.offsets[np.uint64(literal)]
    bank.states[np.uint64(clause), np.uint64(entry)] = state << STATE_SHIFT | literal


@inlined
def close(clause: int, listed: int, fixed: Constants, bank: Bank) -> None:
    bank.listed[np.uint64(clause)] = listed
    store(bank.offsets, clause * bank.offsets.shape[1] + listed, splat(fixed.patches, GROUP))


@inlined
def listed_lanes(clause: int, first: int, bank: Bank) -> int:
    """A bit for each of the `LANES` entries from `first` on that is in use."""
    return (1 << min(bank.listed[np.uint64(clause)] - first, LANES)) - 1


@inlined
def drop_excluded(clause: int, fixed: Constants, bank: Bank) -> None:
    row, kept, vector = clause * bank.states.shape[1], 0, splat(0, LANES)
    for first in range(0, bank.listed[np.uint64(clause)], LANES):
        states = load(bank.states, row + first, vector)
        keep = nonzero_lanes(states & INCLUDED << STATE_SHIFT) & listed_lanes(clause, first, bank)
        store(bank.offsets, row + kept, compact(keep, load(bank.offsets, row + first, vector)))
        store(bank.states, row + kept, compact(keep, states))
        kept += popcount(keep)
    close(clause, kept, fixed, bank)


@inlined
def relist(clause: int, fixed: Constants, tables: Tables, bank: Bank) -> None:
    """Rebuilds a list from settled automata.

    Literals that do not all fit are taken at even steps: neighbours tend to agree, and would rule out few patches.
    """
    automata, words, size, listed = bank.automata[clause], 2 * fixed.feature_words, 0, 0
    for word in range(words):
        size += popcount(np.int64(automata[SLICES - 1, word]))
    seen, step = 0, (size << 16) // room(bank) + 1
    for word in range(min(words, LISTABLE_WORDS)):
        bits = np.int64(automata[SLICES - 1, word])
        seen += popcount(bits)
        while bits and listed * step < seen << 16:
            bit, state = trailing_zeros(bits), 0
            for place in range(SLICES):
                state |= (np.int64(automata[place, word]) >> bit & 1) << place
            put(clause, listed, 32 * word + bit, state, tables, bank)
            listed += 1
            bits &= bits - 1
    close(clause, listed, fixed, bank)
    bank.unlisted[clause] = size - listed
