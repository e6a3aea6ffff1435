"""Arranges clauses in trees, so that a condition which several share is tested once.

Synthesis gets shared sub-terms from it. A simulator gets far more: it skips every branch whose test fails,
and so looks at a few literals of each clause, not at all of them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, takewhile
from typing import NamedTuple

from ..pipeline import runs

_TREE_CLAUSES = 64  # a tree is one Verilog process, and tools take more than linear time over a process
_MAX_DEPTH = 8
_FINELY_GUARDED_CLAUSES = 5000

Literals = tuple[int, ...]


class Branch(NamedTuple):
    """If all its `literals` hold, `clauses` match and `branches` are tried."""

    literals: Literals
    clauses: Sequence[int]
    branches: Sequence["Branch"]

    def all_clauses(self) -> list[int]:
        return [*self.clauses, *(clause for branch in self.branches for clause in branch.all_clauses())]


def guard_sizes(model_clauses: int) -> tuple[int, ...]:
    """The literals in each test that a clause must pass before the rest of it is looked at.

    More tests make the same logic quicker to simulate but slower to export.
    """
    return (1, 2, 4) if model_clauses <= _FINELY_GUARDED_CLAUSES else (3,)


class Planter:
    """Makes trees of some of `terms`, which are sets of codes of the form 2 · bit + negated."""

    def __init__(self, terms: Iterable[set[int]], guards: Sequence[int]) -> None:
        counts, self._guards = Counter(chain.from_iterable(terms)), guards
        self._rank = {code: place for place, code in enumerate(sorted(counts, key=lambda code: (-counts[code], code)))}

    def groups(self, terms: Sequence[set[int]]) -> list[Sequence[int]]:
        """Their numbers, in runs that each make a good tree."""
        paths = list(map(self._path, terms))
        return runs(sorted(range(len(paths)), key=paths.__getitem__), _TREE_CLAUSES)

    def tree(self, terms: dict[int, set[int]]) -> Branch:
        paths = sorted(((clause, self._path(term)) for clause, term in terms.items()), key=lambda pair: pair[1])
        return _tree(paths, self._guards, 0)

    def _path(self, term: set[int]) -> Literals:
        """With the commonest literals first, terms that have much in common start alike and sort together."""
        return tuple(sorted(term, key=self._rank.__getitem__))


def _tree(paths: Sequence[tuple[int, Literals]], guards: Sequence[int], depth: int) -> Branch:
    """The tree of (clause, literals) pairs, which are sorted by their literals."""
    if len(paths) == 1:
        return _lone_clause(*paths[0], guards)
    if depth == _MAX_DEPTH:
        return Branch((), [], [_lone_clause(*pair, guards) for pair in paths])
    ends = zip(paths[0][1], paths[-1][1], strict=False)
    shared = tuple(code for code, _ in takewhile(lambda pair: pair[0] == pair[1], ends))
    rests = [(clause, path[len(shared) :]) for clause, path in paths]
    groups = groupby((pair for pair in rests if pair[1]), key=lambda pair: pair[1][0])
    branches = [_tree(list(group), guards, depth + 1) for _, group in groups]
    return Branch(shared, [clause for clause, rest in rests if not rest], branches)


def _lone_clause(clause: int, path: Literals, guards: Sequence[int]) -> Branch:
    if not guards or len(path) <= guards[0] + 1:
        return Branch(path, [clause], [])
    # The rarest literals guard, because the common ones tend to be those that nearly always hold.
    return Branch(path[-guards[0] :], [], [_lone_clause(clause, path[: -guards[0]], guards[1:])])
