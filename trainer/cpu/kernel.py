"""The learning rule in Numba: one class, or a thread's share of one, walks through its steps."""

import numpy as np

from clausewright.arrays import Bits, Integers, Words
from clausewright.simd import LANES, inlined, kernel, prefetch

from ..machine import SLICES
from ..randomness import CHANCE_BITS
from .choices import coin_draw, decide, enqueue, patch_draw
from .erasing import erase, settle
from .feedback import feed
from .lists import relist
from .matching import find_fired
from .meeting import meet
from .patches import pick_patch, read_patch
from .structures import Bank, Constants, Scratch, Tables
from .tile import stage

_PREFETCH_WORDS = 512


@inlined
def _prefetch(array: Words, row: int, words: int) -> None:
    for word in range(0, min(words, _PREFETCH_WORDS), LANES):
        prefetch(array, row * words + word)


@inlined
def _vote(first: int, count: int, active: Bits, bank: Bank, fired: Bits) -> int:
    total, weights, active = 0, bank.weights[first:], active[first:]
    for slot in range(count):
        fired[slot] &= active[slot]
        total += weights[slot] * fired[slot]
    return total


@inlined
def _raise(
    step_key: int, first: int, count: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch
) -> None:
    """Gives Type Ia or Type II feedback to the first `count` of `scratch.raised`."""
    queue, patches, patch_read = scratch.raised, scratch.draws, np.int64(-1)
    for entry in range(count):
        clause = np.int64(queue[entry])
        patches[entry] = pick_patch(patch_draw(step_key, clause), clause, fixed, tables, bank, scratch)
    for entry in range(count):
        clause, coming = np.int64(queue[entry]), np.int64(queue[min(entry + 2, count - 1)])
        _prefetch(bank.automata, coming, SLICES * bank.automata.shape[2])
        prefetch(bank.debts, coming * bank.debts.shape[1])
        prefetch(bank.states, coming * bank.states.shape[1])
        if patches[entry] != patch_read:
            patch_read = np.int64(patches[entry])
            read_patch(patch_read, fixed, tables, scratch)
        settle(clause, fixed, tables, bank)
        feed(scratch.actions[clause - first], coin_draw(step_key, clause), clause, fixed, tables, bank, scratch)


@kernel
def walk(
    share: Integers,
    meetings: Integers,
    members: int,
    patience: int,
    steps: Words,
    images: Words,
    active: Bits,
    fixed: Constants,
    tables: Tables,
    bank: Bank,
    scratch: Scratch,
) -> int:
    """Takes `steps` with the clauses in `share`, rows of (first, count). Gives how many the `members` took together."""
    for step in range(len(steps)):
        image, step_key = np.int64(steps[step, 0] >> 1), steps[step, 1]
        direction = 1 if steps[step, 0] & 1 else -1
        stage(images, image, fixed, tables, scratch)
        _prefetch(images, np.int64(steps[min(step + 1, len(steps) - 1), 0] >> 1), 2 * images.shape[2])
        part = 0
        for run, (first, count) in enumerate(share):
            find_fired(first, count, scratch.fired[run], fixed, tables, bank, scratch)
            part += _vote(first, count, active, bank, scratch.fired[run])
        met, total = meet(meetings, step, part, members, patience)
        if not met:
            return step
        limit = (fixed.T - direction * max(-fixed.T, min(fixed.T, total)) << CHANCE_BITS - 1) // fixed.T
        if limit == 0:
            continue
        for run, (first, count) in enumerate(share):
            decide(step_key, direction, limit, first, count, active, scratch.fired[run], fixed, bank, scratch)
            erased, raised = enqueue(first, count, scratch)
            for entry in range(erased):
                scratch.draws[entry] = coin_draw(step_key, np.int64(scratch.erased[entry]))
            erase(erased, fixed, tables, bank, scratch)
            _raise(step_key, first, raised, fixed, tables, bank, scratch)
    return len(steps)


@kernel
def refresh(first: int, count: int, everything: bool, fixed: Constants, tables: Tables, bank: Bank) -> None:
    """Settles some clauses' debts. With `everything`, it also builds their lists."""
    for clause in range(first, first + count):
        settle(clause, fixed, tables, bank)
        if everything:
            relist(clause, fixed, tables, bank)
