"""The learning rule in Numba: one class, or one thread's share of it, goes through its training steps."""

import numpy as np

from clausewright.arrays import Bits, Integers, Words
from clausewright.simd import LANES, inlined, kernel, prefetch

from .. import randomness
from ..machine import SLICES
from ..randomness import CHANCE_BITS, CLAUSE_STRIDE, COIN_DRAW, COIN_WORDS, PATCH_DRAW, WEIGHT_DRAW
from .barrier import sum_at_barrier
from .feedback import ERASE, RECOGNISE, REJECT, apply_deferred, apply_feedback, defer_erase, relist
from .matching import find_fired, pick_patch, read_patch, stage
from .structures import ClauseStore, Constants, Scratch, Tables

_mix = inlined(randomness.mix)

_PREFETCH_WORDS = 512


@inlined
def _key(step_key: int, clause: int) -> int:
    return _mix(np.uint32(step_key ^ np.uint32(np.uint32(clause) * CLAUSE_STRIDE)))


@inlined
def _draw(key: int, purpose: np.uint32) -> int:
    return _mix(np.uint32(key + purpose))


@inlined
def _coin_draw(step_key: int, clause: int) -> int:
    """Returns a word of the coin table, and five bits of rotation."""
    return int(np.int64(_draw(_key(step_key, clause), COIN_DRAW))) & 32 * COIN_WORDS - 1


@inlined
def _patch_draw(step_key: int, clause: int) -> int:
    return _draw(_key(step_key, clause), PATCH_DRAW)


@inlined
def _decide(
    step_key: int,
    direction: int,
    limit: int,
    first: int,
    count: int,
    active: Bits,
    fired: Bits,
    constants: Constants,
    clauses: ClauseStore,
    scratch: Scratch,
) -> None:
    """Moves the weights and chooses each clause's feedback. It has no branch, so that it vectorises."""
    shift, chance = np.uint32(32 - CHANCE_BITS), np.uint32(limit)
    weights, active = clauses.weights[first:], active[first:]
    listed, unlisted = clauses.listed[first:], clauses.unlisted[first:]
    step, budget = np.int32(direction * constants.weighted), np.int32(constants.most_literals)
    for slot in range(count):
        key, fires, weight = _key(step_key, first + slot), fired[slot], weights[slot]
        type_one, size = (weight > 0) == (direction > 0), np.int32(listed[slot] + unlisted[slot])
        kind = (RECOGNISE if fires & (size <= budget) else ERASE) if type_one else REJECT
        chosen = (np.uint32(key >> shift) < chance) & active[slot] & (type_one | fires)
        scratch.actions[slot] = kind if chosen else 0
        moves = fires & (np.uint32(_draw(key, WEIGHT_DRAW) >> shift) < chance) & (weight != -step)
        weights[slot] = weight + step if moves else weight


@inlined
def _enqueue(first: int, count: int, scratch: Scratch) -> tuple[int, int]:
    """Fills `scratch.erased` and `scratch.raised`, so that no branch has to guess a clause's feedback."""
    erased = raised = np.uint64(0)
    for slot in range(count):
        action = scratch.actions[slot]
        scratch.erased[erased] = scratch.raised[raised] = first + slot
        erased += np.uint64(action == ERASE)
        raised += np.uint64(action & 1)  # RECOGNISE and REJECT
    return int(np.int64(erased)), int(np.int64(raised))


@inlined
def _prefetch(array: Words, row: int, words: int) -> None:
    for word in range(0, min(words, _PREFETCH_WORDS), LANES):
        prefetch(array, row * words + word)


@inlined
def _vote(first: int, count: int, active: Bits, clauses: ClauseStore, fired: Bits) -> int:
    total, weights, active = 0, clauses.weights[first:], active[first:]
    for slot in range(count):
        fired[slot] &= active[slot]
        total += weights[slot] * fired[slot]
    return total


@inlined
def _raise(
    step_key: int, first: int, count: int, constants: Constants, tables: Tables, clauses: ClauseStore, scratch: Scratch
) -> None:
    """Gives Type Ia or Type II feedback to the first `count` of `scratch.raised`."""
    queue, patches, patch_read = scratch.raised, scratch.draws, np.int64(-1)
    for entry in range(count):
        clause = np.int64(queue[entry])
        patches[entry] = pick_patch(_patch_draw(step_key, clause), clause, constants, tables, clauses, scratch)
    for entry in range(count):
        clause, coming = np.int64(queue[entry]), np.int64(queue[min(entry + 2, count - 1)])
        _prefetch(clauses.automata, coming, SLICES * clauses.automata.shape[2])
        prefetch(clauses.deferred, coming * clauses.deferred.shape[1])
        prefetch(clauses.states, coming * clauses.states.shape[1])
        if patches[entry] != patch_read:
            patch_read = np.int64(patches[entry])
            read_patch(patch_read, constants, tables, scratch)
        apply_deferred(clause, constants, tables, clauses)
        apply_feedback(
            scratch.actions[clause - first], _coin_draw(step_key, clause), clause, constants, tables, clauses, scratch
        )


@kernel
def train_steps(
    share: Integers,
    barriers: Integers,
    members: int,
    timeout: int,
    steps: Words,
    images: Words,
    active: Bits,
    constants: Constants,
    tables: Tables,
    clauses: ClauseStore,
    scratch: Scratch,
) -> int:
    """Takes `steps` with the clauses in `share`, whose rows are (first, count).

    It returns how many steps the `members` took before any barrier timed out.
    """
    for step in range(len(steps)):
        image, step_key = np.int64(steps[step, 0] >> 1), steps[step, 1]
        direction = 1 if steps[step, 0] & 1 else -1
        stage(images, image, constants, tables, scratch)
        _prefetch(images, np.int64(steps[min(step + 1, len(steps) - 1), 0] >> 1), 2 * images.shape[2])
        part = 0
        for run, (first, count) in enumerate(share):
            find_fired(first, count, scratch.fired[run], constants, tables, clauses, scratch)
            part += _vote(first, count, active, clauses, scratch.fired[run])
        arrived, total = sum_at_barrier(barriers, step, part, members, timeout)
        if not arrived:
            return step
        limit = (constants.T - direction * max(-constants.T, min(constants.T, total)) << CHANCE_BITS - 1) // constants.T
        if limit == 0:
            continue
        for run, (first, count) in enumerate(share):
            _decide(step_key, direction, limit, first, count, active, scratch.fired[run], constants, clauses, scratch)
            erased, raised = _enqueue(first, count, scratch)
            for entry in range(erased):
                scratch.draws[entry] = _coin_draw(step_key, np.int64(scratch.erased[entry]))
            defer_erase(erased, constants, tables, clauses, scratch)
            _raise(step_key, first, raised, constants, tables, clauses, scratch)
    return len(steps)


@kernel
def refresh(
    first: int, count: int, everything: bool, constants: Constants, tables: Tables, clauses: ClauseStore
) -> None:
    """Applies some clauses' deferred feedback. With `everything`, it also builds their lists."""
    for clause in range(first, first + count):
        apply_deferred(clause, constants, tables, clauses)
        if everything:
            relist(clause, constants, tables, clauses)
