"""Computes a graph's maps with the array library alone.

CuPy takes over NumPy's functions when they are given its arrays, so the same code runs on a GPU.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from .graph import Fold, Graph, Map, Plane, Step, Term, fits

Array = Any
"""Of NumPy or of CuPy, with the images on the last axis."""

_FOLDS = {Fold.SUM: np.add, Fold.LEAST: np.minimum, Fold.GREATEST: np.maximum}


def compute_planes(graph: Graph, planes: Sequence[Plane], pixels: Array) -> Array:
    """Booleans shaped (planes, height, width, images)."""
    levels = defaultdict(set)
    for source, level in planes:
        levels[source].add(level)
    bits = {
        Plane(source, level): values >= (np.int16(level) if fits([level], 16) else np.int32(level))
        for source, values in compute_maps(graph, list(levels), pixels)
        for level in levels[source]
        if level is not None
    }
    return np.stack([bits[plane] for plane in planes])


def compute_maps(graph: Graph, wanted: Sequence[Map], pixels: Array) -> Iterator[tuple[Map, Array]]:
    """Each of `wanted` once, as (height, width, images), from pixels shaped (channels, height, width, images)."""
    values = {channel: pixels[channel.number].astype(np.int16) for channel in graph.pixels}
    order, keep = graph.order(wanted), set(wanted)
    last_uses = graph.last_uses(order)
    yield from ((channel, values[channel]) for channel in graph.pixels if channel in keep)
    for result in order:
        step = graph.steps[result]
        values[result] = _compute(step, result, values)
        if result in keep:
            yield result, values[result]
        for spent in (*step.sources, result):
            if last_uses.get(spent, result) == result:
                del values[spent]


def _compute(step: Step, result: Map, values: dict[Map, Array]) -> Array:
    number = np.int32 if step.needs_32_bits(result) else np.int16
    fold = _FOLDS[step.fold]
    total = reduce(fold, (_product(term, values[term.source], step.stride, number) for term in step.terms))
    if step.fold != Fold.SUM:
        total = fold(total, number(step.start))
    if step.shift:
        total = total >> number(min(step.shift, np.iinfo(number).bits - 1))
    return total.astype(np.int32 if result.wide else np.int16, copy=False)


def _product(term: Term, values: Array, stride: int, number: type[np.signedinteger[Any]]) -> Array:
    height, width = values.shape[:2]
    moved = values[_places(height, stride, term.down)][:, _places(width, stride, term.right)]
    moved = moved.astype(number, copy=False)
    return moved if term.weight == 1 else moved * number(term.weight)


def _places(side: int, stride: int, offset: int) -> Any:
    """A slice where no place is past the border, since that needs no copy."""
    if 0 <= offset < stride:
        return slice(offset, side - side % stride, stride)
    return np.clip(np.arange(side // stride) * stride + offset, 0, side - 1)
