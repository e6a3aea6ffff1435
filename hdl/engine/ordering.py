"""Orders the passes so that few maps are kept at a time: what the maps leave of the memory holds the model."""

from collections.abc import Sequence

from clausewright.views.graph import Map

from .passes import Kind, Pass, Tap

_TRIES = 8


def thrifty_order(passes: dict[Map, Pass], compared: list[Map], pixels: Sequence[Map]) -> list[Pass]:
    """With a comparison for each of `compared`. The best of a few orders, which start at different ones of those."""
    starts = range(0, len(compared), -(-len(compared) // _TRIES))
    turns = [each[start:] + each[:start] for each in (compared, compared[::-1]) for start in starts]
    return min((_greedy(_by_need(passes, each), pixels) for each in turns), key=lambda outcome: outcome[0])[1]


def _by_need(passes: dict[Map, Pass], compared: list[Map]) -> list[Pass]:
    """Each comparison, after the passes that it is the first to need."""
    left, order = dict(passes), []
    for result in compared:
        needed, waiting = [], [result]
        while waiting:
            if each := left.pop(waiting.pop(), None):
                needed.append(each)
                waiting += each.sources
        order += [*sorted(needed, key=lambda each: each.result.number), Pass(Kind.COMPARE, result, (Tap(result),))]
    return order


def _greedy(passes: list[Pass], pixels: Sequence[Map]) -> tuple[float, list[Pass]]:
    """Of the passes that could run next, takes the first that adds least to the memory in use. Gives its peak too."""
    sources, readers = [each.sources for each in passes], dict[Map, set[int]]()
    for index, maps in enumerate(sources):
        for source in maps:
            readers.setdefault(source, set()).add(index)

    def taken(index: int) -> float:
        return 0 if passes[index].kind == Kind.COMPARE else _size(passes[index].result)

    def growth(index: int) -> float:
        return taken(index) - sum(_size(source) for source in sources[index] if len(readers[source]) == 1)

    made, order = set(pixels), []
    ready = {index for index, maps in enumerate(sources) if made.issuperset(maps)}
    peak = in_use = float(len(made & set(readers)))
    while ready:
        index = min(ready, key=lambda index: (growth(index), index))
        peak, in_use = max(peak, in_use + taken(index)), in_use + growth(index)
        ready.remove(index)
        order.append(passes[index])
        for source in sources[index]:
            readers[source].remove(index)
        made.add(result := passes[index].result)
        ready.update(each for each in readers[result] if made.issuperset(sources[each]))
    return peak, order


def _size(of: Map) -> float:
    return 1 / of.block**2
