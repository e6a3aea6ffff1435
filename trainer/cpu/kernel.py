"""The learning rule in Numba: one class walks through its steps."""

import numpy as np

from clausewright.arrays import Bits, Words
from clausewright.simd import LANES, LINE, inlined, kernel, prefetch, splat

from .. import randomness
from ..layout import CHUNK
from ..machine import SLICES
from ..randomness import CHANCE_BITS, CLAUSE_STRIDE, COIN_DRAW, PATCH_DRAW, WEIGHT_DRAW
from .feedback import ERASE, RECOGNISE, REJECT, feed, read_patch
from .matching import find_fired, pick_patch, relist, stage
from .structures import Bank, Constants, Scratch, Tables

_mix = inlined(randomness.mix)
_PREFETCH_WORDS = 512


@inlined
def _key(step_key: int, clause: int) -> int:
    return _mix(np.uint32(step_key ^ np.uint32(np.uint32(clause) * CLAUSE_STRIDE)))


@inlined
def _draw(key: int, purpose: np.uint32) -> int:
    return _mix(np.uint32(key + purpose))


@inlined
def _class_sum(first: int, active: Bits, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> int:
    if fixed.span_bytes <= LINE:
        find_fired(splat(0, LANES), first, fixed, tables, bank, scratch)
    else:
        find_fired(splat(0, CHUNK), first, fixed, tables, bank, scratch)
    total, weights, active = 0, bank.weights[first:], active[first:]
    for slot in range(fixed.clauses_per_class):
        scratch.fired[slot] &= active[slot]
        total += weights[slot] * scratch.fired[slot]
    return total


@inlined
def _decide(
    step_key: int,
    direction: int,
    limit: int,
    first: int,
    active: Bits,
    fixed: Constants,
    bank: Bank,
    scratch: Scratch,
) -> None:
    """Moves the weights and chooses each clause's feedback. It has no branch, so that it vectorises."""
    count, shift, chance = fixed.clauses_per_class, np.uint32(32 - CHANCE_BITS), np.uint32(limit)
    weights, sizes, active = bank.weights[first:], bank.sizes[first:], active[first:]
    step, budget = np.int32(direction * fixed.weighted), np.int32(fixed.most_literals)
    for slot in range(count):
        key, fired, weight = _key(step_key, first + slot), scratch.fired[slot], weights[slot]
        type_one = (weight > 0) == (direction > 0)
        kind = (RECOGNISE if fired & (sizes[slot] <= budget) else ERASE) if type_one else REJECT
        chosen = (np.uint32(key >> shift) < chance) & active[slot] & (type_one | fired)
        scratch.actions[slot] = kind if chosen else 0
        moves = fired & (np.uint32(_draw(key, WEIGHT_DRAW) >> shift) < chance) & (weight != -step)
        weights[slot] = weight + step if moves else weight


@inlined
def _enqueue(fixed: Constants, scratch: Scratch) -> int:
    """Lists the chosen clauses, those that need no patch first, so that the branch on that is predictable."""
    queue, count = scratch.queue, fixed.clauses_per_class
    erased = others = np.uint64(0)
    for slot in range(count):
        action = scratch.actions[slot]
        queue[erased] = queue[np.uint64(count) + others] = slot
        erased += np.uint64(action == ERASE)
        others += np.uint64(action & 1)  # RECOGNISE and REJECT
    for entry in range(others):
        queue[erased + entry] = queue[np.uint64(count) + entry]
    return int(np.int64(erased + others))


@kernel
def walk(
    owner: int,
    steps: Words,
    images: Words,
    active: Bits,
    fixed: Constants,
    tables: Tables,
    bank: Bank,
    scratch: Scratch,
) -> None:
    first, clause_words = owner * fixed.clauses_per_class, SLICES * bank.automata.shape[2]
    for step in range(len(steps)):
        image, step_key = np.int64(steps[step, 0] >> 1), steps[step, 1]
        direction = 1 if steps[step, 0] & 1 else -1
        stage(images, image, tables, scratch)
        total = _class_sum(first, active, fixed, tables, bank, scratch)
        limit = (fixed.T - direction * max(-fixed.T, min(fixed.T, total)) << CHANCE_BITS - 1) // fixed.T
        if limit == 0:
            continue
        _decide(step_key, direction, limit, first, active, fixed, bank, scratch)
        queued, patch_read = _enqueue(fixed, scratch), -1
        for entry in range(queued):
            coming = (first + scratch.queue[min(entry + 2, queued - 1)]) * clause_words
            for word in range(0, min(clause_words, _PREFETCH_WORDS), LANES):
                prefetch(bank.automata, coming + word)
            clause = first + scratch.queue[entry]
            kind, key = scratch.actions[clause - first], _key(step_key, clause)
            if kind != ERASE:
                patch = pick_patch(_draw(key, PATCH_DRAW), clause, fixed, tables, bank, scratch)
                if patch != patch_read:
                    read_patch(images, image, patch, fixed, scratch)
                    patch_read = patch
            feed(kind, np.int64(_draw(key, COIN_DRAW)), clause, fixed, tables, bank, scratch)


@kernel
def list_all(fixed: Constants, tables: Tables, bank: Bank) -> None:
    for clause in range(len(bank.sizes)):
        relist(clause, fixed, tables, bank)
