"""Type Ia and Type II feedback, which raise a clause's automata, 512 at a time."""

import numpy as np

from clausewright.simd import (
    LANES,
    inlined,
    load,
    nonzero_lanes,
    splat,
    store,
    trailing_zeros,
    where,
)

from ..machine import SLICES
from .erasing import coins, listed_coins
from .lists import INCLUDED, LISTABLE_WORDS, STATE_SHIFT, close, put, relist, room
from .structures import Bank, Constants, Scratch, Tables

RECOGNISE, ERASE, REJECT = 1, 2, 3  # Types Ia, Ib and II


@inlined
def _raise_listed(draw: int, clause: int, fixed: Constants, tables: Tables, bank: Bank) -> None:
    """Type Ia, for the list. Its literals are all true of the patch."""
    for first in range(0, bank.listed[np.uint64(clause)], LANES):
        at = clause * bank.states.shape[1] + first
        states = load(bank.states, at, splat(0, LANES))
        raised = states + (1 << STATE_SHIFT)
        if not fixed.boosted:
            raised -= listed_coins(draw, states, tables)
        store(bank.states, at, where(nonzero_lanes(raised >> STATE_SHIFT), raised, states))


@inlined
def feed(kind: int, draw: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> None:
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
