"""Type Ib feedback, which is most of all feedback, put off for as long as that changes nothing.

It only lowers automata, so it can only exclude literals. A clause's list has the states of its included literals, and
those take their coins at once. For all the others the clause notes a debt. It settles its debts together, in one pass
over its automata, when it next needs them.
"""

import numpy as np

from clausewright.simd import (
    LANES,
    Vector,
    add_three,
    funnel_shift,
    gather,
    inlined,
    load,
    nonzero_lanes,
    prefetch,
    splat,
    store,
)

from ..machine import SLICES
from .lists import INCLUDED, STATE_SHIFT, drop_excluded, listed_lanes, relist
from .structures import Bank, Constants, Scratch, Tables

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
def _count_coins(clause: int, word: int, tables: Tables, bank: Bank) -> tuple[Vector, ...]:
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
def settle(clause: int, fixed: Constants, tables: Tables, bank: Bank) -> None:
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
def erase(count: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> None:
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
