"""Turns a graph of view steps into passes over the image, each of which reads a few taps for every pixel."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from clausewright.views.graph import Fold, Graph, Map, Step, Term


class Kind(IntEnum):
    """What a pass does with its taps."""

    SUM = Fold.SUM
    LEAST = Fold.LEAST
    GREATEST = Fold.GREATEST
    COMPARE = 3


class Tap(NamedTuple):
    """The value so far `down` and `right`, shifted left, times a slope of −1, 0 or 1 that depends on its sign."""

    source: Map
    negative_slope: int = 1
    positive_slope: int = 1
    down: int = 0
    right: int = 0
    shift: int = 0

    def slope(self, sign: int) -> int:
        return self.negative_slope if sign < 0 else self.positive_slope


class Pass(NamedTuple):
    """A comparison runs once for each level, and its `result` is the map that it reads."""

    kind: Kind
    result: Map
    taps: tuple[Tap, ...]
    start: int = 0
    stride: int = 1

    @property
    def sources(self) -> list[Map]:
        return list(dict.fromkeys(tap.source for tap in self.taps))


def plan_passes(graph: Graph, compared: Sequence[Map]) -> list[Pass]:
    """Passes that make and compare these maps, in an order that keeps few maps at a time."""
    needed, passes = set(compared), []
    for result in reversed(graph.order(compared)):
        if result in needed:
            passes.append(_pass_for(graph, result))
            needed.update(passes[-1].sources)
    comparisons = {each: Pass(Kind.COMPARE, each, (Tap(each),)) for each in compared}
    return _thrifty_order([*comparisons.values(), *reversed(passes)], set(graph.pixels))


def _pass_for(graph: Graph, result: Map) -> Pass:
    step = graph.steps[result]
    if step.shift:  # rounding down does not commute with a slope, so nothing is folded into it
        (term,) = step.terms
        return Pass(Kind.SUM, result, (Tap(term.source, shift=-step.shift),))
    taps = tuple(_inlined(graph, tap) for term in step.terms for tap in _powers_of_two(term))
    return Pass(Kind(step.fold), result, taps, step.start, step.stride)


def _powers_of_two(term: Term) -> Iterator[Tap]:
    """The weight's non-adjacent form, which has the fewest signed digits."""
    rest, shift = term.weight, 0
    while rest:
        if rest & 1:
            digit = 2 - rest % 4
            rest -= digit
            yield Tap(term.source, digit, digit, term.down, term.right, shift)
        rest, shift = rest >> 1, shift + 1


def _inlined(graph: Graph, tap: Tap) -> Tap:
    """Reads past the steps that one tap can do, which then need no pass."""
    while tap.source in graph.steps and (inner := _as_tap(graph.steps[tap.source])):
        if tap.down * inner.down < 0 or tap.right * inner.right < 0:  # there and back is not the same at a border
            break
        tap = Tap(
            inner.source,
            inner.negative_slope * tap.slope(-inner.negative_slope),
            inner.positive_slope * tap.slope(inner.positive_slope),
            tap.down + inner.down,
            tap.right + inner.right,
            tap.shift,
        )
    return tap


def _as_tap(step: Step) -> Tap | None:
    """If the step is a shifted or negated copy, a rectification or an absolute value."""
    first, weights = step.terms[0], [term.weight for term in step.terms]
    one_place = all(term[1:] == first[1:] and abs(term.weight) == 1 for term in step.terms)
    if not one_place or step.start or step.shift or step.stride > 1:
        return None
    if step.fold == Fold.GREATEST:
        return Tap(first.source, min(0, *weights), max(0, *weights), first.down, first.right)
    if step.fold == Fold.SUM and len(weights) == 1:
        return Tap(first.source, first.weight, first.weight, first.down, first.right)
    return None


def _thrifty_order(passes: list[Pass], made: set[Map]) -> list[Pass]:
    """Of the passes that could run next, takes the first that adds least to the memory in use."""
    readers: dict[Map, set[int]] = {}
    for index, each in enumerate(passes):
        for source in each.sources:
            readers.setdefault(source, set()).add(index)

    def growth(index: int) -> tuple[float, int]:
        each = passes[index]
        freed = sum(source.block**-2 for source in each.sources if len(readers[source]) == 1)
        return (-len(passes) if each.kind == Kind.COMPARE else each.result.block**-2 - freed), index

    ready, order = {index for index, each in enumerate(passes) if made.issuperset(each.sources)}, []
    while ready:
        index = min(ready, key=growth)
        ready.remove(index)
        order.append(chosen := passes[index])
        for source in chosen.sources:
            readers[source].remove(index)
        made.add(chosen.result)
        ready.update(each for each in readers[chosen.result] if made.issuperset(passes[each].sources))
    return order
