"""Replaces `Quantiles` with the levels that training images call for."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ..arrays import Images, Integers
from .graph import Graph, Map
from .operations import Compare, Fork, Operations, Quantiles, apply_all
from .plain import compute_maps

_SAMPLE_PIXELS = 1 << 20
_SAMPLE_VALUES = 1 << 25  # fewer images still, where one comparison pools very many channels


def fit_levels(operations: Operations, images: Images) -> Operations:
    graph = Graph(images.shape[3])
    count, height, width, _ = images.shape

    def values_of(maps: Sequence[Map]) -> Integers:
        pixels = min(_SAMPLE_PIXELS, _SAMPLE_VALUES // len(maps))
        size = min(count, max(1, pixels // (height * width)))
        sample = images[np.arange(size) * count // size].transpose(3, 1, 2, 0)
        computed = dict(compute_maps(graph, maps, np.ascontiguousarray(sample)))
        return np.concatenate([computed[each].ravel() for each in maps])

    def fitted(branch: Operations, maps: Sequence[Map]) -> Operations:
        """Only the last operation of a list can hold a comparison."""
        last, maps = branch[-1], apply_all(branch[:-1], graph, maps)
        if isinstance(last, Quantiles):
            last = Compare(best_levels(values_of(maps), last.shares))
        elif isinstance(last, Fork):
            last = Fork(tuple(fitted(inner, maps) for inner in last.branches))
        return (*branch[:-1], last)

    return fitted(operations, graph.pixels)


def best_levels(values: Integers, shares: Sequence[float]) -> tuple[int, ...]:
    """A rising level for each share. No two split `values` alike, unless there are too few different values."""
    distinct, counts = (array.astype(np.int64) for array in np.unique(values, return_counts=True))
    # Cut k lies between distinct[k] and distinct[k + 1].
    levels, below = (distinct[:-1] + distinct[1:] + 1) // 2, np.cumsum(counts[:-1])
    if len(levels) <= len(shares):
        return (*levels.tolist(), *(int(distinct[-1]) + 1 + spare for spare in range(len(shares) - len(levels))))
    cuts: list[int] = []
    for target in _spread([Fraction(str(share)) * len(values) for share in shares], counts):
        after = min(int(np.searchsorted(below, int(target), side="right")), len(below) - 1)
        nearest = min(max(after - 1, 0), after, key=lambda cut: abs(int(below[cut]) - target))
        earliest, latest = cuts[-1] + 1 if cuts else 0, len(below) - len(shares) + len(cuts)
        cuts.append(min(max(nearest, earliest), latest))
    return tuple(levels[cuts].tolist())


def _spread(targets: list[Fraction], counts: Integers) -> list[Fraction]:
    """No level splits the tie at the most common value. Targets inside it move to the nearer end that has other
    values beyond it, and those on that side are squeezed in proportion.
    """
    mode, total = int(counts.argmax()), int(counts.sum())
    start = int(counts[:mode].sum())
    stop = start + int(counts[mode])
    middle = 0 if start == 0 else total if stop == total else Fraction(start + stop, 2)
    lower, upper = [t for t in targets if t < middle], [t for t in targets if t >= middle]
    if lower and lower[-1] > start:
        lower = [target * start / lower[-1] for target in lower]
    if upper and upper[0] < stop:
        upper = [total - (total - target) * (total - stop) / (total - upper[0]) for target in upper]
    return lower + upper
