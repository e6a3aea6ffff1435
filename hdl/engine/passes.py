"""Turns a graph of view steps into passes over the image, each of which reads a few taps for every pixel."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from clausewright.views.graph import Fold, Graph, Map, Step, Term

from ..signed_digits import signed_powers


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


def passes_for(graph: Graph, compared: Sequence[Map]) -> dict[Map, Pass]:
    """The pass that makes each map that these need. A pass reads only maps with lower numbers."""
    copies, passes, waiting = _one_tap_maps(graph), {}, list(compared)
    while waiting:
        if (result := waiting.pop()) in graph.steps and result not in passes:
            passes[result] = _pass_for(result, graph.steps[result], copies)
            waiting += passes[result].sources
    return passes


def _pass_for(result: Map, step: Step, copies: dict[Map, Tap]) -> Pass:
    if step.shift:  # rounding down does not commute with a slope, so nothing is folded into it
        (term,) = step.terms
        return Pass(Kind.SUM, result, (Tap(term.source, shift=-step.shift),))
    taps = tuple(_inlined(tap, copies) for term in step.terms for tap in _powers_of_two(term))
    return Pass(Kind(step.fold), result, taps, step.start, step.stride)


def _powers_of_two(term: Term) -> Iterator[Tap]:
    for power in signed_powers(int(term.weight)):
        sign = 1 if power > 0 else -1
        yield Tap(term.source, sign, sign, term.down, term.right, power.bit_length() - 1)


def _inlined(tap: Tap, copies: dict[Map, Tap]) -> Tap:
    """Reads past the steps that one tap can do, which then need no pass."""
    while inner := copies.get(tap.source):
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


def _one_tap_maps(graph: Graph) -> dict[Map, Tap]:
    copies, negations = {}, dict[Step, Tap]()
    for result, step in graph.steps.items():
        if tap := _as_tap(step) or negations.get(step):
            copies[result] = tap
        elif step.fold == Fold.SUM and not step.shift and step.stride == 1:
            terms = tuple(term._replace(weight=-term.weight) for term in step.terms)
            negations[replace(step, terms=terms)] = Tap(result, -1, -1)
    return copies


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
