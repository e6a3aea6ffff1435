"""x"""

import numpy as np

from clausewright.arrays import Floats
from clausewright.views import StreamingView
from clausewright.views.declaration import trace
from clausewright.views.graph import Graph

from .state import NO_LITERAL, Bank, Banks, Planes, all_variances, all_weights


def weight_norms(weights: Floats) -> Floats:
    """The length of each clause's row of weights, less its mean, which moves no answer."""
    return np.sqrt(np.square(weights - weights.mean(1, keepdims=True)).sum(1))


def clause_importance(banks: Banks) -> Floats:
    """How much each clause moves the class sums."""
    return np.square(weight_norms(all_weights(banks))) * all_variances(banks)


def plane_subsets(bank: Bank, importance: np.ndarray, channels: int) -> list[Planes]:
    """Fewer and fewer of the planes, given each clause's `clause_importance`, from all of them to the cheapest alone."""
    count = bank.geometry.planes
    if not isinstance(bank.view, StreamingView):
        return [tuple(range(count))]
    rows, places = np.nonzero(bank.literals != NO_LITERAL)
    own = np.bincount((bank.literals[rows, places] >> 1) % count, importance[rows], count)
    # A map costs far more to compute than to compare with one more level, so its planes go together.
    _, maps = np.unique(
        [each.source.number for each in trace(bank.view.operations, Graph(channels))], return_inverse=True
    )
    ranked = np.lexsort((-own, maps, -(np.bincount(maps, own) / np.bincount(maps))[maps])).tolist()
    subsets = [tuple(sorted(ranked[: -(-count * quarters // 4)])) for quarters in (4, 3, 2, 1)]
    return list(dict.fromkeys([*subsets, cheapest_planes(bank, channels)]))


def cheapest_planes(bank: Bank, channels: int) -> Planes:
    """Of the planes that its clauses look at, the one that takes the fewest steps. A host view cannot be divided."""
    if not isinstance(bank.view, StreamingView):
        return tuple(range(bank.geometry.planes))
    graph = Graph(channels)
    sources = [plane.source for plane in trace(bank.view.operations, graph)]
    uses = np.bincount((bank.literals[bank.literals != NO_LITERAL] >> 1) % len(sources))
    return (min(np.flatnonzero(uses).tolist(), key=lambda plane: (len(graph.order([sources[plane]])), -uses[plane])),)
