"""Picks the patch that a clause learns from, and reads its literals."""

import numpy as np

from clausewright.arrays import Integers, Words
from clausewright.simd import LANES, funnel_shift, inlined, load, load64, popcount, splat, store

from ..layout import CHUNK, Layout, pack_words
from .matching import and_all
from .structures import PIXELS_WORD, STEP_WORD, Bank, Constants, Scratch, Tables

_BITS = 32 * LANES
_ROW, _COLUMN, _PIXEL = range(3)


def plan_runs(layout: Layout) -> tuple[Integers, Words]:
    """A patch's literals, as runs of `Scratch.source` that each lie within one vector of a slice.

    A row holds the vector's word, the bit of the source that its first lane has for patch 0, what moves that bit for
    other patches, and -1 for negations. Its mask is set where the run lies.
    """
    geometry = layout.geometry
    rows = range(0, geometry.window_height * geometry.width * geometry.planes, geometry.width * geometry.planes)
    features = [
        (geometry.patch_rows - 1, 32 * STEP_WORD, _ROW),
        (geometry.patch_columns - 1, 32 * STEP_WORD, _COLUMN),
        *((geometry.window_width * geometry.planes, 32 * PIXELS_WORD + row, _PIXEL) for row in rows),
    ]
    runs, masks, bits = [], [], np.arange(_BITS)
    for negated in range(2):
        at = negated * 32 * layout.feature_words
        for length, source, mover in features:
            for first in range(at - at % _BITS, at + length, _BITS) if length else ():
                runs.append((first // 32, source + first - at, mover, -negated))
                masks.append(pack_words((bits >= at - first) & (bits < at + length - first), LANES))
            at += length
    return np.array(runs), np.array(masks)


@inlined
def read_patch(patch: int, fixed: Constants, tables: Tables, scratch: Scratch) -> None:
    """Fills `scratch.truth`. It stores only whole vectors, as one that is loaded from smaller stores has to wait."""
    vector, runs = splat(0, LANES), tables.runs
    y, x = divmod(patch, fixed.width)
    for run in range(len(runs)):
        word, mover = runs[run, 0], runs[run, 2]
        bit = runs[run, 1] + (patch * fixed.planes if mover == _PIXEL else -y if mover == _ROW else -x)
        bits = funnel_shift(load(scratch.source, bit >> 5, vector), load(scratch.source, (bit >> 5) + 1, vector), bit)
        mask = load(tables.run_masks, run * LANES, vector)
        store(scratch.truth, word, load(scratch.truth, word, vector) & ~mask | (bits ^ runs[run, 3]) & mask)


@inlined
def pick_patch(draw: int, clause: int, fixed: Constants, tables: Tables, bank: Bank, scratch: Scratch) -> int:
    """One of the patches that a firing clause matches, uniformly, as its bit in a span."""
    if fixed.patch_rows == fixed.patch_columns == 1:
        return 0
    span, count = scratch.span, 0
    for first in range(0, len(span), CHUNK):
        store(span, first, and_all(4 * first, clause, fixed, tables, bank, scratch))
        for word in range(0, CHUNK, 2):
            count += popcount(load64(span, first + word))
    rank = np.int64(draw) * count >> 32
    # Counting, and not searching, leaves no branch to mispredict.
    seen = before = chosen = 0
    for word in range(0, (fixed.span_bytes + 3) // 4, 2):
        seen += popcount(load64(span, word))
        before, chosen = (seen, word + 2) if seen <= rank else (before, chosen)
    bits, bit = load64(span, chosen), 0
    for step in range(6):
        trial = bit + (32 >> step)
        bit = trial if popcount(bits & ((1 << trial) - 1)) <= rank - before else bit
    return 32 * chosen + bit
