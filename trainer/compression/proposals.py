"""Proposes a better version of each of some clauses: loosen it a little, then tighten it in the best way."""

from dataclasses import replace

import numpy as np

from clausewright.arrays import Floats, Integers
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from ..randomness import uniform
from .bank import NO_LITERAL, Bank
from .judge import Judge, Pricing
from .refit import spread

_OPEN_BOX, _KEEP_ALL = 0.2, 0.25  # shares of the moves; the rest drop a literal
_PHASES = 4096
_NEVER = 1 << 30
_LARGEST_VOTE = 8


def votes_of(bank: Bank) -> Floats:
    """As `toggling.py` describes."""
    weights = np.clip(bank.weights - bank.weights.mean(1, keepdims=True), -_LARGEST_VOTE, _LARGEST_VOTE)
    exact = weights.astype(np.float64)  # 32-bit exponentials differ between CPUs
    return np.stack([exact, np.exp(exact), np.exp(-exact)], axis=1).astype(np.float32)


def propose(
    bank: Bank, fired: Array, judge: Judge, index: int, beliefs: Array, detail: float, loosen: bool, *seed: object
) -> Bank:
    """`bank` is on the view of bank `index`, and its rows are as wide as a clause may be long.

    A clause's cost on an image counts `detail` times for each length of its weights.
    """
    stems = _loosened(bank, *seed) if loosen else bank
    costs, unchanged = _score(stems, fired, judge, index, beliefs, detail, *seed)
    return _tightened(stems, costs, unchanged)


def _loosened(bank: Bank, *seed: object) -> Bank:
    move, which = uniform((2, len(bank)), *seed, "move")
    literals, boxes, lengths = bank.literals.copy(), bank.boxes.copy(), bank.lengths
    opens = (move < _OPEN_BOX) & (bank.geometry.position_features > 0)
    keeps = (move < _OPEN_BOX + _KEEP_ALL) & (lengths < literals.shape[1])
    rows = np.flatnonzero(opens)
    side = (4 * which[rows]).astype(np.int64)
    boxes[rows, side] = bank.whole_box[side]
    rows = np.flatnonzero(~opens & ~keeps)
    literals[rows, (which * lengths).astype(np.int64)[rows]] = literals[rows, lengths[rows] - 1]
    literals[rows, lengths[rows] - 1] = NO_LITERAL
    return replace(bank, literals=literals, boxes=boxes)


def _score(
    bank: Bank, fired: Array, judge: Judge, index: int, beliefs: Array, detail: float, *seed: object
) -> tuple[Integers, Integers]:
    pricing = Pricing(
        votes_of(bank),
        (detail / (spread(bank.weights) + 1e-4)).astype(np.float32),
        (_PHASES * uniform((len(bank),), *seed, "phase")).astype(np.int64),
        ((np.floor(1024 * uniform((_PHASES + LINE_BITS,), *seed, "dither")) + 0.5) / 1024).astype(np.float32),
    )
    return judge.costs(index, bank, pricing, fired, beliefs)


def _tightened(stems: Bank, costs: Integers, unchanged: Integers) -> Bank:
    geometry, lengths = stems.geometry, stems.lengths
    pixels = geometry.pixel_features
    costs[lengths == stems.literals.shape[1], :, :pixels] = _NEVER
    costs[lengths == 0, :, pixels:] = _NEVER
    best = costs.reshape(len(costs), -1).argmin(1)
    negated, feature = np.divmod(best, costs.shape[2])
    better = (costs[np.arange(len(costs)), negated, feature] < unchanged) | (lengths == 0)

    literals, boxes = stems.literals.copy(), stems.boxes.copy()
    rows = np.flatnonzero(better & (feature < pixels))
    literals[rows, lengths[rows]] = 2 * feature[rows] + negated[rows]
    rows = np.flatnonzero(better & (feature >= pixels))
    threshold = feature[rows] - pixels
    across = threshold >= geometry.patch_rows - 1
    side, edge = 2 * across + negated[rows], threshold - across * (geometry.patch_rows - 1) + 1
    boxes[rows, side] = np.where(
        negated[rows], np.minimum(boxes[rows, side], edge), np.maximum(boxes[rows, side], edge)
    )
    return replace(stems, literals=literals, boxes=boxes)
