"""Proposes a better version of each of some clauses: loosen it a little, then tighten it in the best way."""

from dataclasses import replace

import numpy as np

from clausewright.arrays import Bytes, Floats, Integers
from clausewright.clauses import decode_literals
from clausewright.simd import LANES, aligned_zeros
from clausewright.transposition import LINE_BITS

from ..randomness import uniform
from .bank import NO_LITERAL, Bank
from .patches import patch_layout, slot_bytes
from .refit import spread
from .sample import MOST_IMAGES, Sample
from .scoring import MOST_REPEATS, Stems, count_batch, make_scratch, read_counters

_OPEN_BOX, _KEEP_ALL = 0.2, 0.25  # shares of the moves; the rest drop a literal
_DIGITS = (MOST_IMAGES * MOST_REPEATS).bit_length()
_PHASES = 4096
_NEVER = 1 << 30
_LARGEST_VOTE = 8


def votes_of(bank: Bank) -> Floats:
    """As `toggling.py` describes."""
    weights = np.clip(bank.weights - bank.weights.mean(1, keepdims=True), -_LARGEST_VOTE, _LARGEST_VOTE)
    exact = weights.astype(np.float64)  # 32-bit exponentials differ between CPUs
    return np.stack([exact, np.exp(exact), np.exp(-exact)], axis=1).astype(np.float32)


def propose(
    bank: Bank, fired: Bytes, sample: Sample, index: int, beliefs: Floats, detail: float, loosen: bool, *seed: object
) -> Bank:
    """`bank` is on the view of bank `index`, and its rows are as wide as a clause may be long.

    A clause's cost on an image counts `detail` times for each length of its weights.
    """
    stems = _loosened(bank, *seed) if loosen else bank
    costs, unchanged = _score(stems, fired, sample, index, beliefs, detail, *seed)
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
    bank: Bank, fired: Bytes, sample: Sample, index: int, beliefs: Floats, detail: float, *seed: object
) -> tuple[Integers, Integers]:
    """What each clause would cost with one more literal, as (clauses, negated, features), and as it is."""
    geometry, layout, slot, count = bank.geometry, patch_layout(bank.geometry), slot_bytes(bank.geometry), len(bank)
    row, column, plane, negated = decode_literals(geometry, np.maximum(bank.literals, 0))
    stems = Stems(
        ((row * geometry.planes + plane) * geometry.width + column).astype(np.int32),
        -negated.astype(np.int32),
        bank.lengths,
        bank.boxes,
        votes_of(bank),
        (detail / (spread(bank.weights) + 1e-4)).astype(np.float32),
        (_PHASES * uniform((count,), *seed, "phase")).astype(np.int64),
    )
    dither = ((np.floor(1024 * uniform((_PHASES + LINE_BITS,), *seed, "dither")) + 0.5) / 1024).astype(np.float32)
    scratch = make_scratch(geometry.patch_rows * geometry.patch_columns, slot, dither)
    counters = aligned_zeros((count, _DIGITS, slot // 4), np.uint32)
    totals, groups = np.zeros((count, 2), np.int32), beliefs.reshape(len(fired), LINE_BITS // LANES, -1, LANES)
    for batch in range(len(fired)):
        planes, strings, outputs = sample.sliced[index][batch], sample.strings[index][batch], fired[batch]
        count_batch(
            planes, strings, groups[batch], outputs.view(np.uint16), stems, layout.reading, scratch, counters, totals
        )
    counts = np.empty((count, 32, slot // 4), np.int32)
    read_counters(counters, counts)
    costs = counts.reshape(count, -1).take(layout.counts, axis=1)
    harmed, helped = totals.T[:, :, None]
    costs[:, 0] -= helped
    costs[:, 1] = harmed - costs[:, 1]
    return costs, (harmed - helped)[:, 0]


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
