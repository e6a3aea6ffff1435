"""Type Ia and Type II feedback, which raise a clause's automata, 512 at a time."""

import numpy as np

from clausewright.simd import (
    LANES,
    Vector,
    add_three,
    compact,
    funnel_shift,
    gather,
    inlined,
    load,
    nonzero_lanes,
    popcount,
    prefetch,
    splat,
    store,
    trailing_zeros,
    where,
)

from ..machine import SLICES
from .structures import ClauseStore, Constants, Scratch, Tables

# MERGED lists: Keeps each clause's list of included literals.
GROUP = 8  # literals that are matched together. A list is followed by so many that hold everywhere
STATE_SHIFT = 24
LISTABLE_WORDS = (1 << STATE_SHIFT) // 32  # the literals past these have no number that fits beside a state
INCLUDED = 128


@inlined
def room(bank: ClauseStore) -> int:
    return bank.offsets.shape[1] - GROUP


@inlined
def put(clause: int, entry: int, literal: int, state: int, tables: Tables, bank: ClauseStore) -> None:
    bank.offsets[np.uint64(clause), np.uint64(entry)] = tables.offsets[np.uint64(literal)]
    bank.states[np.uint64(clause), np.uint64(entry)] = state << STATE_SHIFT | literal


@inlined
def close(clause: int, listed: int, fixed: Constants, bank: ClauseStore) -> None:
    bank.listed[np.uint64(clause)] = listed
    store(bank.offsets, clause * bank.offsets.shape[1] + listed, splat(fixed.patches, GROUP))


@inlined
def listed_lanes(clause: int, first: int, bank: ClauseStore) -> int:
    """A bit for each of the `LANES` entries from `first` on that is in use."""
    return (1 << min(bank.listed[np.uint64(clause)] - first, LANES)) - 1


@inlined
def drop_excluded(clause: int, fixed: Constants, bank: ClauseStore) -> None:
    row, kept, vector = clause * bank.states.shape[1], 0, splat(0, LANES)
    for first in range(0, bank.listed[np.uint64(clause)], LANES):
        states = load(bank.states, row + first, vector)
        keep = nonzero_lanes(states & INCLUDED << STATE_SHIFT) & listed_lanes(clause, first, bank)
        store(bank.offsets, row + kept, compact(keep, load(bank.offsets, row + first, vector)))
        store(bank.states, row + kept, compact(keep, states))
        kept += popcount(keep)
    close(clause, kept, fixed, bank)


@inlined
def relist(clause: int, fixed: Constants, tables: Tables, bank: ClauseStore) -> None:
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


# MERGED erasing: Type Ib feedback, which is most of all feedback, put off for as long as that changes nothing.
# MERGED erasing: It only lowers automata, so it can only exclude literals. A clause's list has the states of its included literals, and
# MERGED erasing: those take their coins at once. For all the others the clause notes a debt. It settles its debts together, in one pass
# MERGED erasing: over its automata, when it next needs them.
_AT_ONCE = 4
DEBT_SLOTS = 64
_MOST_DEBTS = DEBT_SLOTS - _AT_ONCE  # six bits count them
_AHEAD = 8


@inlined
def coins(draw: int, word: int, tables: Tables) -> Vector:
    """The coins of a slice, from its `word` on."""
    pooled = load(tables.coins, (draw >> 5) + word, splat(0, LANES))
    return funnel_shift(pooled, pooled, draw)


@inlined
def listed_coins(draw: int, states: Vector, tables: Tables) -> Vector:
    """The same coins for some entries of a list, each as one step of a state."""
    pooled = gather(tables.coins, draw >> 5, (states & (1 << STATE_SHIFT) - 1) >> 5)
    return (pooled >> (states + draw & 31) & 1) << STATE_SHIFT


@inlined
def _count_coins(clause: int, word: int, tables: Tables, bank: ClauseStore) -> tuple[Vector, ...]:
    """How far the debts lower each automaton, bit-sliced."""
    debts, zero = bank.debts[np.uint64(clause)], splat(0, LANES)
    by_1 = by_2 = by_4 = by_8 = by_16 = by_32 = zero
    for first in range(0, bank.owed[np.uint64(clause)], _AT_ONCE):
        four = debts[np.uint64(first) :]
        by_1, pair = add_three(by_1, coins(np.int64(four[0]), word, tables), coins(np.int64(four[1]), word, tables))
        by_1, other = add_three(by_1, coins(np.int64(four[2]), word, tables), coins(np.int64(four[3]), word, tables))
        by_2, carry = add_three(by_2, pair, other)
        by_4, carry = add_three(by_4, carry, zero)
        by_8, carry = add_three(by_8, carry, zero)
        by_16, carry = add_three(by_16, carry, zero)
        by_32 ^= carry
    return by_1, by_2, by_4, by_8, by_16, by_32, zero, zero


@inlined
def settle(clause: int, fixed: Constants, tables: Tables, bank: ClauseStore) -> None:
    """Brings a clause's automata, and its count of unlisted literals, up to date."""
    automata, words, zero, owed = bank.automata, bank.automata.shape[2], splat(0, LANES), bank.owed[np.uint64(clause)]
    if not owed:
        return
    store(bank.debts, clause * DEBT_SLOTS + owed, splat(fixed.no_coins, _AT_ONCE))
    for word in range(0, words, LANES):
        at, counts = clause * SLICES * words + word, _count_coins(clause, word, tables, bank)
        below_zero = borrow = zero
        for bit in range(SLICES):
            below_zero = add_three(~load(automata, at + bit * words, zero), counts[bit], below_zero)[1]
        for bit in range(SLICES):
            negated, borrow = add_three(~load(automata, at + bit * words, zero), counts[bit], borrow)
            store(automata, at + bit * words, ~(negated | below_zero))
    bank.owed[np.uint64(clause)] = 0
    if bank.unlisted[np.uint64(clause)]:
        relist(clause, fixed, tables, bank)


@inlined
def erase(count: int, fixed: Constants, tables: Tables, bank: ClauseStore, scratch: Scratch) -> None:
    """Gives Type Ib feedback to the first `count` of `scratch.erased`, with `scratch.draws`."""
    erased, capacity, changed = scratch.erased, bank.states.shape[1], np.uint64(0)
    for entry in range(count):
        coming = erased[np.uint64(min(entry + _AHEAD, count - 1))]
        prefetch(bank.states, np.int64(coming) * capacity)
        prefetch(bank.states, np.int64(coming) * capacity + LANES)
        prefetch(bank.debts, np.int64(coming) * DEBT_SLOTS + bank.owed[coming])
        clause, draw, excluded = erased[entry], np.int64(scratch.draws[entry]), 0
        for first in range(0, bank.listed[clause], LANES):
            at = np.int64(clause) * capacity + first
            states = load(bank.states, at, splat(0, LANES))
            states -= listed_coins(draw, states, tables)
            store(bank.states, at, states)
            excluded |= nonzero_lanes(~states & INCLUDED << STATE_SHIFT) & listed_lanes(clause, first, bank)
        owed = bank.owed[clause]
        bank.debts[clause, np.uint64(owed)], bank.owed[clause] = draw, owed + 1
        erased[changed] = clause
        changed += np.uint64((excluded != 0) | (owed + 1 == _MOST_DEBTS))
    for clause in erased[:changed]:
        drop_excluded(np.int64(clause), fixed, bank)
        if bank.owed[clause] == _MOST_DEBTS:
            settle(np.int64(clause), fixed, tables, bank)


RECOGNISE, ERASE, REJECT = 1, 2, 3  # Types Ia, Ib and II


@inlined
def _raise_listed(draw: int, clause: int, fixed: Constants, tables: Tables, bank: ClauseStore) -> None:
    """Type Ia, for the list. Its literals are all true of the patch."""
    for first in range(0, bank.listed[np.uint64(clause)], LANES):
        at = clause * bank.states.shape[1] + first
        states = load(bank.states, at, splat(0, LANES))
        raised = states + (1 << STATE_SHIFT)
        if not fixed.boosted:
            raised -= listed_coins(draw, states, tables)
        store(bank.states, at, where(nonzero_lanes(raised >> STATE_SHIFT), raised, states))


@inlined
def feed(
    kind: int, draw: int, clause: int, fixed: Constants, tables: Tables, bank: ClauseStore, scratch: Scratch
) -> None:
    """The clause is settled and matches the patch, so no included literal is lowered."""
    automata, words, zero = bank.automata, bank.automata.shape[2], splat(0, LANES)
    if kind == RECOGNISE:
        _raise_listed(draw, clause, fixed, tables, bank)
    size = np.int64(bank.listed[np.uint64(clause)])
    for word in range(0, words, LANES):
        # Type II raises the false literals as Type Ia raises the true ones, and has no coins.
        raised = load(scratch.truth, word, zero) ^ -(kind == REJECT)
        tossed = coins(draw, word, tables) & -(kind != REJECT)
        up, down = raised & ~(tossed & -(not fixed.boosted)), ~raised & tossed

        at = clause * SLICES * words + word
        highest, above_lowest = ~zero, zero
        for bit in range(SLICES):
            state = load(automata, at + bit * words, zero)
            highest &= state
            above_lowest |= state
        carry = (up & ~highest | down & above_lowest) & load(tables.literal_mask, word, zero)
        included = zero
        for bit in range(SLICES):
            state, included = load(automata, at + bit * words, zero), carry
            store(automata, at + bit * words, state ^ carry)
            carry &= state ^ down

        lanes = nonzero_lanes(included)
        store(scratch.span, 0, included)
        if word >= LISTABLE_WORDS:
            size = room(bank) + 1
        while lanes and size <= room(bank):
            lane = trailing_zeros(lanes)
            bits = np.int64(scratch.span[np.uint64(lane)])
            while bits and size <= room(bank):
                put(clause, size, 32 * (word + lane) + trailing_zeros(bits), INCLUDED, tables, bank)
                size += 1
                bits &= bits - 1
            lanes &= lanes - 1
    if size <= room(bank):
        close(clause, size, fixed, bank)
    else:
        relist(clause, fixed, tables, bank)
