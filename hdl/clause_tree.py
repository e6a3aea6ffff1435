"""Arranges clauses in a tree, so that a condition which several share is tested once.

Synthesis gets shared sub-terms from it. A simulator gets far more: it skips every branch whose test fails,
and so looks at a few literals of each clause, not at all of them.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, groupby, takewhile
from typing import NamedTuple

_MAX_DEPTH = 8
_GUARD = 3  # literals that a clause tests on their own before the rest

Path = tuple[int, ...]


class Branch(NamedTuple):
    """If all its `literals` hold, `clauses` match and `branches` are tried."""

    literals: Path
    clauses: Sequence[int]
    branches: Sequence["Branch"]


def commonest_first(conditions: Sequence[set[int]]) -> list[Path]:
    """Each clause's literals, so ordered that clauses which have much in common start alike."""
    counts = Counter(chain.from_iterable(conditions))
    rank = {code: place for place, code in enumerate(sorted(counts, key=lambda code: (-counts[code], code)))}
    return [tuple(sorted(codes, key=rank.__getitem__)) for codes in conditions]


def clause_tree(paths: Sequence[tuple[int, Path]], depth: int = 0) -> Branch:
    """The tree of (clause, path) pairs, which are sorted by path."""
    if len(paths) == 1:
        return _lone_clause(*paths[0])
    if depth == _MAX_DEPTH:
        return Branch((), [], [_lone_clause(*pair) for pair in paths])
    ends = zip(paths[0][1], paths[-1][1], strict=False)
    shared = tuple(code for code, _ in takewhile(lambda pair: pair[0] == pair[1], ends))
    rests = [(clause, path[len(shared) :]) for clause, path in paths]
    groups = groupby((pair for pair in rests if pair[1]), key=lambda pair: pair[1][0])
    branches = [clause_tree(list(group), depth + 1) for _, group in groups]
    return Branch(shared, [clause for clause, rest in rests if not rest], branches)


def _lone_clause(clause: int, path: Path) -> Branch:
    if len(path) <= 2 * _GUARD:
        return Branch(path, [clause], [])
    # The rarest literals guard: the common ones tend to be those that nearly always hold.
    return Branch(path[-_GUARD:], [], [Branch(path[:-_GUARD], [clause], [])])
