"""The learning rule in plain NumPy: slow, short, and the standard to which both kernels are held."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clausewright import Geometry
from clausewright.arrays import Bits, Integers, Planes, Words

from .randomness import (
    CHANCE_BITS,
    CLAUSE_STRIDE,
    COIN_DRAW,
    COIN_WORDS,
    PATCH_DRAW,
    WEIGHT_DRAW,
    Epoch,
    mix,
)
from .recipe import Rule


def learn_epoch(
    geometry: Geometry,
    rule: Rule,
    states: Integers,
    weights: Integers,
    planes: Planes,
    epoch: Epoch,
    table: Words,
) -> None:
    """Updates `states`, shaped (clauses, literals) and from 0 to 255, and `weights`, in place."""
    for image, target, other, step_key in zip(epoch.images, epoch.targets, epoch.others, epoch.keys, strict=True):
        truths = _patch_literals(geometry, planes[image])
        for owner, direction in ((target, 1), (other, -1)):
            clauses = np.arange(rule.clauses_per_class) + owner * rule.clauses_per_class
            clauses = clauses[epoch.active[clauses]]
            included = states[clauses] >= 128
            matches = included.astype(np.float32) @ ~truths.T == 0
            fired = matches.any(1)
            vote = int(np.clip(weights[clauses][fired].sum(), -rule.T, rule.T))
            limit = ((rule.T - direction * vote) << (CHANCE_BITS - 1)) // rule.T
            keys = mix(step_key ^ clauses.astype(np.uint32) * CLAUSE_STRIDE)
            patch_draws, coin_draws = mix(keys + PATCH_DRAW), mix(keys + COIN_DRAW)

            for i in np.flatnonzero(keys >> (32 - CHANCE_BITS) < limit):
                type_one, coin = (
                    weights[clauses[i]] * direction > 0,
                    _coins(geometry, table, int(coin_draws[i])),
                )
                patches = np.flatnonzero(matches[i])
                true = truths[patches[int(patch_draws[i]) * len(patches) >> 32]] if fired[i] else coin
                if type_one and fired[i] and included[i].sum() <= rule.most_literals(geometry.literals):
                    change = np.where(true, rule.boosted | ~coin, -1 * coin)  # Type Ia
                elif type_one:
                    change = -1 * coin  # Type Ib
                else:
                    change = fired[i] & ~true  # Type II
                states[clauses[i]] = np.clip(states[clauses[i]] + change, 0, 255)

            moves = rule.weighted & fired & (mix(keys + WEIGHT_DRAW) >> (32 - CHANCE_BITS) < limit)
            weights[clauses[moves & (weights[clauses] != -direction)]] += direction


def _patch_literals(geometry: Geometry, planes: Planes) -> Bits:
    """(patches, literals), with the patches row by row."""
    y, x = np.divmod(np.arange(geometry.patch_rows * geometry.patch_columns), geometry.patch_columns)
    windows = sliding_window_view(planes, (geometry.window_height, geometry.window_width), axis=(1, 2))
    features = np.hstack(
        [
            y[:, None] > np.arange(geometry.patch_rows - 1),
            x[:, None] > np.arange(geometry.patch_columns - 1),
            windows.transpose(1, 2, 3, 4, 0).reshape(len(y), -1),
        ]
    )
    return np.hstack([features, ~features])


def _coins(geometry: Geometry, table: Words, draw: int) -> Bits:
    """One 1/s coin for each literal. The features and their negations each start on a new word."""
    first, rotation = draw // 32 % COIN_WORDS, draw % 32
    words = table[first : first + 2 * -(-geometry.features // 32)]
    bits = words[:, None] >> (np.arange(32) + rotation) % 32 & 1
    return bits.reshape(2, -1)[:, : geometry.features].ravel() == 1
