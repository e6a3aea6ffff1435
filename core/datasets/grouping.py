"""Tells which images are related, and holds out whole groups of them. `docs/accuracy.md` gives the method.

A group goes by the index of its first member.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bits, Integers
from .duplicates import Hashes, hashes, joined
from .labels import ranks_in_class

_TINY = 64  # values of an image. Larger ones never repeat by chance
_LIKELY = 0.01  # how many equals a row may expect by chance, and still be taken for the original of any
_CONTEXT = 12  # rows
_SHORTEST_RUN, _FEWEST_RUNS = 4, 3
_BLOCKS_A_CLASS, _BLOCKS = 10, 20
_CORRELATED = 0.5


def content_keys(content: NDArray[Any], *, is_table: bool, independent: bool) -> Hashes:
    """Two hashes for each image or row: the one to record, and another under which a model may have recorded it.

    A row that may repeat by chance, as in a truth table, is no copy of its equals. Its key covers the rows before it.
    """
    if is_table:
        with np.errstate(over="ignore"):
            content = content.astype("<f4") + np.float32(0)  # as a device takes them, and with one kind of zero
    alone = hashes(content)
    if not len(content) or not (is_table or content[0].size <= _TINY):
        return np.column_stack([alone, alone])
    contexts = hashes(np.lib.stride_tricks.sliding_window_view(np.pad(alone, (_CONTEXT, 0)), _CONTEXT + 1))
    earlier = ranks_in_class(first_equals(contexts), np.arange(len(content))).astype(np.uint64)
    in_context = hashes(np.column_stack([contexts, earlier]))
    by_chance = (independent and is_table) | _may_repeat_by_chance(content.reshape(len(content), -1))
    return np.column_stack([np.where(by_chance, in_context, alone), np.where(by_chance, alone, in_context)])


def _may_repeat_by_chance(rows: NDArray[Any]) -> Bits:
    expected = np.full(len(rows), float(len(rows)))
    for column in rows.T:
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= (counts[values] - 1) / len(rows)
        if expected.max() < _LIKELY:
            break
    return expected >= _LIKELY


def first_equals(values: NDArray[Any]) -> Integers:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def join_equals(groups: Integers, values: NDArray[Any]) -> Integers:
    return joined(groups, np.arange(len(groups)), first_equals(values))


def join_namesakes(groups: Integers, names: NDArray[Any]) -> Integers:
    """An empty name joins nothing."""
    first: dict[object, int] = {}
    others = [index if name == "" else first.setdefault(name, index) for index, name in enumerate(names.tolist())]
    return joined(groups, np.arange(len(groups)), np.array(others, np.int64))


def blocks(table: NDArray[Any], labels: Integers) -> Integers:
    """A number for each row, which it shares with its neighbours if the rows were logged in runs."""
    count, sizes = len(labels), np.bincount(labels)
    runs = np.cumsum(np.diff(labels, prepend=labels[:1]) != 0)
    changes_if_shuffled = count - (sizes**2).sum() / count
    if runs[-1] < changes_if_shuffled / 2 and runs[-1] < count / _SHORTEST_RUN:
        runs_in_class = np.bincount(labels[np.unique(runs, return_index=True)[1]])
        parts = ranks_in_class(labels, np.arange(count)) * _BLOCKS_A_CLASS // sizes[labels]
        return runs * _BLOCKS_A_CLASS + np.where(runs_in_class[labels] < _FEWEST_RUNS, parts, 0)
    return np.arange(count) * _BLOCKS // count if _is_autocorrelated(table) else np.arange(count)


def _is_autocorrelated(table: NDArray[Any]) -> bool:
    with np.errstate(all="ignore"):
        centred = table - table.mean(0, dtype=np.float64)
        correlations = (centred[1:] * centred[:-1]).sum(0) / (centred**2).sum(0)
    return bool((correlations > max(_CORRELATED, 6 / len(table) ** 0.5)).any())


def held_out(labels: Integers, groups: Integers, fraction: float, seed: int) -> Bits:
    """Whole groups, with about `fraction` of each class, but never all of one."""
    _, first, members, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    counts = np.bincount(labels)
    # A group of several classes counts for the rarest.
    strata = np.full(len(first), len(counts))
    np.minimum.at(strata, members, np.argsort(np.argsort(counts, kind="stable"))[labels])
    totals = np.bincount(strata, sizes)
    quotas = np.rint(totals * fraction)[strata]
    # NumPy keeps a bit generator's raw stream the same across versions, but not its shuffles.
    coins = np.random.PCG64(seed).random_raw(len(labels))[first]
    order = np.lexsort((coins, np.where(sizes > 2 * np.maximum(quotas, 1), sizes, 0), strata))
    strata, sizes, quotas = strata[order], sizes[order], quotas[order]
    before = sizes.cumsum() - sizes - (totals.cumsum() - totals)[strata]
    taken = np.empty(len(first), np.bool_)
    taken[order] = ((before == 0) | (before + sizes / 2 <= quotas)) & (before + sizes < totals[strata])
    for label in np.flatnonzero((np.bincount(labels, ~taken[members]) == 0) & (counts > 0)):
        taken[members[np.argmax(labels == label)]] = False
    return taken[members]
