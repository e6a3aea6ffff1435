"""Steps a clause's automata, 512 at a time."""

import numpy as np

from clausewright.arrays import Words
from clausewright.simd import (
    LANES,
    funnel_shift,
    inlined,
    load,
    load64,
    nonzero_lanes,
    splat,
    store,
    trailing_zeros,
)

from ..machine import SLICES
from ..randomness import COIN_WORDS
from .matching import relist, toggle
from .structures import Bank, Constants, Scratch, Tables

RECOGNISE, ERASE, REJECT = 1, 2, 3  # Types Ia, Ib and II


@inlined
def _append(truth: Words, at: int, pending: int, bits: int, count: int) -> tuple[int, int]:
    """Writes the low `count` (up to 32) of `bits` at bit `at`. `pending` is the unfinished word."""
    pending |= (bits & ((1 << count) - 1)) << (at & 31)
    truth[np.uint64(at >> 5)] = pending
    return at + count, pending >> ((at & 31) + count & 32)


@inlined
def read_patch(images: Words, image: int, patch: int, fixed: Constants, scratch: Scratch) -> None:
    """Fills `scratch.truth` with the literals of one patch."""
    truth, y, x = scratch.truth, patch // fixed.width, patch % fixed.width
    at = pending = 0
    for ones, length in ((y, fixed.patch_rows - 1), (x, fixed.patch_columns - 1)):
        for first in range(0, length, 32):
            bits = (1 << min(max(ones - first, 0), 32)) - 1
            at, pending = _append(truth, at, pending, bits, min(length - first, 32))
    string, length = (2 * image + 1) * images.shape[2], fixed.window_width * fixed.planes
    for row in range(fixed.window_height):
        start = (patch + row * fixed.width) * fixed.planes
        for first in range(0, length, 32):
            bits = load64(images, string + (start + first >> 5)) >> (start & 31)
            at, pending = _append(truth, at, pending, bits, min(length - first, 32))
    truth[at >> 5] = pending
    for word in range(fixed.feature_words):
        truth[fixed.feature_words + word] = ~truth[word]


@inlined
def feed(kind: int, draw: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> None:
    automata, words, zero = bank.automata, bank.automata.shape[2], splat(0, LANES)
    first_coin = draw >> 5 & COIN_WORDS - 1
    listed = True
    for word in range(0, words, LANES):
        # Type II raises the false literals as Type Ia raises the true ones, and has no coins.
        raised = (load(scratch.truth, word, zero) ^ -(kind == REJECT)) & -(kind != ERASE)
        coins = load(tables.coins, first_coin + word, zero)
        coins = funnel_shift(coins, coins, draw) & -(kind != REJECT)
        up, down = raised & ~(coins & -(not fixed.boosted)), ~raised & coins

        at = clause * SLICES * words + word
        highest, above_lowest = ~zero, zero
        for bit in range(SLICES):
            state = load(automata, at + bit * words, zero)
            highest &= state
            above_lowest |= state
        carry = (up & ~highest | down & above_lowest) & load(tables.literal_mask, word, zero)
        flips = zero
        for bit in range(SLICES):
            state, flips = load(automata, at + bit * words, zero), carry
            store(automata, at + bit * words, state ^ carry)
            carry &= state ^ down

        lanes = nonzero_lanes(flips)
        store(scratch.span, 0, flips)
        while lanes and listed:
            lane = trailing_zeros(lanes)
            bits, include = np.int64(scratch.span[lane]), np.int64(automata[clause, SLICES - 1, word + lane])
            while bits and listed:
                bit = trailing_zeros(bits)
                listed = toggle(clause, tables.offsets[32 * (word + lane) + bit], include >> bit & 1, fixed, bank)
                bits &= bits - 1
            lanes &= lanes - 1
    if not listed:
        relist(clause, fixed, tables, bank)
