"""What the loss does when one clause's output changes on some images.

`beliefs` is shaped (groups, 2 · classes + 1, 16), for 16 images a group: the model's probabilities, the targets, and
each image's importance. `votes` is (clauses, 3, classes): the weights w, then e^w and e^−w.
"""

import math

import numpy as np

from clausewright.arrays import Floats, Integers
from clausewright.simd import LANES, Vector, convert, inlined, kernel, load, reinterpret, splat, store, where

ROOT_HALF_BITS = 0x3F3504F3
ONE_BITS = 0x3F800000
CUBE_TERM = 0.6766


@inlined
def _logarithm(x: Vector) -> Vector:
    """Within 1e-4. With x = m · 2^e and m near 1, two terms of the series for atanh are enough."""
    shifted = reinterpret(x) + (ONE_BITS - ROOT_HALF_BITS)
    mantissa = reinterpret((shifted & 0x7FFFFF) + ROOT_HALF_BITS)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    return convert((shifted >> 23) - 127) * math.log(2) + z * (z * z * CUBE_TERM + 2.0)


@inlined
def firing_cost(beliefs: Floats, group: int, votes: Floats, fired: int) -> Vector:
    """For a group's images, the loss if the clause fires less the loss if not. `fired` says where it does now."""
    classes, zero = votes.shape[1], splat(0.0, LANES)
    at, partition, wanted = group * (2 * classes + 1) * LANES, zero, zero
    for k in range(classes):
        factor = where(fired, splat(votes[2, k], LANES), splat(votes[1, k], LANES))
        partition += load(beliefs, at + k * LANES, zero) * factor
        wanted += load(beliefs, at + (classes + k) * LANES, zero) * votes[0, k]
    growth = _logarithm(partition)
    return (where(fired, zero - growth, growth) - wanted) * load(beliefs, at + 2 * classes * LANES, zero)


@inlined
def _toggle(beliefs: Floats, group: int, votes: Floats, fired: int, changed: int) -> None:
    classes, one = votes.shape[1], splat(1.0, LANES)
    at, partition = group * (2 * classes + 1) * LANES, splat(0.0, LANES)
    for k in range(classes):
        factor = where(changed, where(fired, splat(votes[2, k], LANES), splat(votes[1, k], LANES)), one)
        scaled = load(beliefs, at + k * LANES, one) * factor
        store(beliefs, at + k * LANES, scaled)
        partition += scaled
    inverse = one / partition
    for k in range(classes):
        store(beliefs, at + k * LANES, load(beliefs, at + k * LANES, one) * inverse)


@kernel
def accept_changes(
    beliefs: Floats,
    votes: Floats,
    clauses: Integers,
    hurdles: Floats,
    proposed: Integers,
    fired: Integers,
    lanes: Floats,
    gains: Floats,
) -> None:
    """Tries each proposal in turn, and takes it if it lowers the loss by more than its hurdle.

    Proposal i would give `clauses[i]` the outputs `proposed[:, i]`. Outputs are shaped (batches, clauses, 32 groups).
    `beliefs` and `fired` follow each change, so two clauses cannot both be paid for mending the same error.
    """
    batches, _, groups = fired.shape
    zero = splat(0.0, LANES)
    for index, clause in enumerate(clauses):
        own, total = votes[index], zero
        for batch in range(batches):
            for group in range(groups):
                old, new = fired[batch, clause, group], proposed[batch, index, group]
                cost = firing_cost(beliefs, batch * groups + group, own, old)
                total += where(old ^ new, where(old, cost, zero - cost), zero)
        store(lanes, 0, total)
        gain = np.float32(0)
        for lane in range(LANES):
            gain += lanes[lane]
        gains[index] = gain
        if gain > hurdles[index]:
            for batch in range(batches):
                for group in range(groups):
                    old, new = fired[batch, clause, group], proposed[batch, index, group]
                    _toggle(beliefs, batch * groups + group, own, old, old ^ new)
                    fired[batch, clause, group] = new
