"""Draws the random choices of a step: which weights move, and which clauses get which feedback."""

import numpy as np

from clausewright.arrays import Bits
from clausewright.simd import inlined

from .. import randomness
from ..randomness import CHANCE_BITS, CLAUSE_STRIDE, COIN_DRAW, COIN_WORDS, PATCH_DRAW, WEIGHT_DRAW
from .feedback import ERASE, RECOGNISE, REJECT
from .structures import Bank, Constants, Scratch

_mix = inlined(randomness.mix)


@inlined
def _key(step_key: int, clause: int) -> int:
    return _mix(np.uint32(step_key ^ np.uint32(np.uint32(clause) * CLAUSE_STRIDE)))


@inlined
def _draw(key: int, purpose: np.uint32) -> int:
    return _mix(np.uint32(key + purpose))


@inlined
def coin_draw(step_key: int, clause: int) -> int:
    """A word of the pool, and five bits of rotation."""
    return int(np.int64(_draw(_key(step_key, clause), COIN_DRAW))) & 32 * COIN_WORDS - 1


@inlined
def patch_draw(step_key: int, clause: int) -> int:
    return _draw(_key(step_key, clause), PATCH_DRAW)


@inlined
def decide(
    step_key: int,
    direction: int,
    limit: int,
    first: int,
    count: int,
    active: Bits,
    fired: Bits,
    fixed: Constants,
    bank: Bank,
    scratch: Scratch,
) -> None:
    """Moves the weights and chooses each clause's feedback. It has no branch, so that it vectorises."""
    shift, chance = np.uint32(32 - CHANCE_BITS), np.uint32(limit)
    weights, active = bank.weights[first:], active[first:]
    listed, unlisted = bank.listed[first:], bank.unlisted[first:]
    step, budget = np.int32(direction * fixed.weighted), np.int32(fixed.most_literals)
    for slot in range(count):
        key, fires, weight = _key(step_key, first + slot), fired[slot], weights[slot]
        type_one, size = (weight > 0) == (direction > 0), np.int32(listed[slot] + unlisted[slot])
        kind = (RECOGNISE if fires & (size <= budget) else ERASE) if type_one else REJECT
        chosen = (np.uint32(key >> shift) < chance) & active[slot] & (type_one | fires)
        scratch.actions[slot] = kind if chosen else 0
        moves = fires & (np.uint32(_draw(key, WEIGHT_DRAW) >> shift) < chance) & (weight != -step)
        weights[slot] = weight + step if moves else weight


@inlined
def enqueue(first: int, count: int, scratch: Scratch) -> tuple[int, int]:
    """Fills `scratch.erased` and `scratch.raised`, so that no branch has to guess a clause's feedback."""
    erased = raised = np.uint64(0)
    for slot in range(count):
        action = scratch.actions[slot]
        scratch.erased[erased] = scratch.raised[raised] = first + slot
        erased += np.uint64(action == ERASE)
        raised += np.uint64(action & 1)  # RECOGNISE and REJECT
    return int(np.int64(erased)), int(np.int64(raised))
