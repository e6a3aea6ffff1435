"""The dataflow graph that every back end computes. Each step makes one map, which is one channel of integers.

Equal steps are stored once, so whatever branches or views have in common is computed once.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import product
from typing import NamedTuple, assert_never

import msgspec

from ..errors import require

Bounds = tuple[int, int]
"""The least and the greatest value that a map can hold."""

PIXEL_BOUNDS: Bounds = (0, 255)
MAX_TERMS = 1 << 16
MAX_OFFSET = 31
MAX_SHIFT = 31


class Map(NamedTuple):
    number: int
    """The image's channels come first, and a map comes after those that it is made from."""
    bounds: Bounds
    block: int
    """The image is this many times as high and as wide."""

    def size(self, height: int, width: int) -> tuple[int, int]:
        return height // self.block, width // self.block

    @property
    def wide(self) -> bool:
        return not fits(self.bounds, 16)


class Plane(NamedTuple):
    """The bits `source` ≥ `level`. The level is None until it is fitted."""

    source: Map
    level: int | None


class Term(NamedTuple):
    """`weight` times the value so far `down` and `right`. Past the border, the border value repeats."""

    weight: int
    source: Map
    down: int = 0
    right: int = 0

    @property
    def bounds(self) -> Bounds:
        low, high = sorted(self.weight * value for value in self.source.bounds)
        return low, high


class Fold(IntEnum):
    SUM = 0
    LEAST = 1
    GREATEST = 2


class Step(msgspec.Struct, frozen=True):
    """At every `stride`-th row and column: `start` and the terms, folded into one value and shifted right.

    Back ends rely on its being one of these, and no other can be made:

    - a block sum, which alone has a stride: each value of one map's block once, in raster order;
    - a scaling, which alone has a shift: one map as it is;
    - a weighted sum, whose terms that look elsewhere all look along one row, or one column, of one map;
    - a limit: the least or the greatest of one map and `start`;
    - an absolute value: the greatest of a map and its negative;
    - the least or the greatest of several maps.

    Only in a limit can `start` change the result. To allow another kind, first teach it to every back end.
    """

    fold: Fold
    terms: tuple[Term, ...]
    start: int = 0
    stride: int = 1
    shift: int = 0

    def __post_init__(self) -> None:
        require(
            len({term.source.block for term in self.terms}) == 1
            and all(term.weight for term in self.terms)
            and self._is_known(),
            "it has a step that not every device can compute; use the operations of clausewright.views",
        )

    def _is_known(self) -> bool:
        terms, first = self.terms, self.terms[0].source
        match self.fold:
            case Fold.SUM if self.start:
                return False
            case Fold.SUM if self.stride != 1:
                return not self.shift and terms == block_terms(first, self.stride)
            case Fold.SUM if self.shift:
                return 0 < self.shift <= MAX_SHIFT and terms == (Term(1, first),)
            case Fold.SUM:
                moved = [term for term in terms if term.down or term.right]
                return len({(term.source, bool(term.down), bool(term.right)) for term in moved}) <= 1 and all(
                    not (term.down and term.right) and abs(term.down + term.right) <= MAX_OFFSET for term in moved
                )
            case Fold.LEAST | Fold.GREATEST:
                if self.stride != 1 or self.shift:
                    return False
                lows, highs = zip(*(term.bounds for term in terms), strict=True)
                if self.is_absolute:
                    return self.start <= max(0, *lows)
                only_a_bound = self.start >= min(highs) if self.fold == Fold.LEAST else self.start <= max(lows)
                return all(term == Term(1, term.source) for term in terms) and (len(terms) == 1 or only_a_bound)
            case _:
                assert_never(self.fold)

    @property
    def is_absolute(self) -> bool:
        first = self.terms[0].source
        return self.fold == Fold.GREATEST and self.terms == (Term(1, first), Term(-1, first))

    @property
    def sources(self) -> list[Map]:
        return list(dict.fromkeys(term.source for term in self.terms))

    def needs_32_bits(self, result: Map) -> bool:
        """A partial sum may wrap around, since the whole is then right all the same."""
        products = (value for term in self.terms for value in (term.weight, *term.bounds))
        return result.wide or any(source.wide for source in self.sources) or not fits([self.start, *products], 16)


def block_terms(source: Map, size: int) -> tuple[Term, ...]:
    return tuple(Term(1, source, down, right) for down, right in product(range(size), repeat=2))


class Graph:
    def __init__(self, channels: int) -> None:
        self.pixels = [Map(channel, PIXEL_BOUNDS, 1) for channel in range(channels)]
        self.steps: dict[Map, Step] = {}
        self._results: dict[Step, Map] = {}
        self._terms = self.operations_applied = 0

    def sum(self, terms: Iterable[Term], *, stride: int = 1, shift: int = 0, bounds: Bounds | None = None) -> Map:
        """Give `bounds` where the terms depend on each other, so that their own bounds would add up to too much."""
        step = Step(Fold.SUM, tuple(term for term in terms if term.weight), stride=stride, shift=shift)
        first = step.terms[0].source
        if step.terms == (Term(1, first),) and not shift:
            return first
        low, high = bounds or map(sum, zip(*(term.bounds for term in step.terms), strict=True))
        return self._add(step, (low >> shift, high >> shift))

    def least(self, terms: Sequence[Term], ceiling: int | None = None) -> Map:
        lows, highs = zip(*(term.bounds for term in terms), strict=True)
        start = min(highs) if ceiling is None else min(ceiling, *highs)
        if len(terms) == 1 and start == highs[0]:
            return self.sum(terms)
        return self._add(Step(Fold.LEAST, tuple(terms), start), (min(start, *lows), start))

    def greatest(self, terms: Sequence[Term], floor: int) -> Map:
        lows, highs = zip(*(term.bounds for term in terms), strict=True)
        start = max(floor, *lows)
        if len(terms) == 1 and start == lows[0]:
            return self.sum(terms)
        return self._add(Step(Fold.GREATEST, tuple(terms), start), (start, max(start, *highs)))

    def order(self, wanted: Sequence[Map]) -> list[Map]:
        """The steps' maps that lead to `wanted`, each as late as it can be, so that few are kept at a time."""
        done: dict[Map, None] = {}
        waiting = list(reversed(wanted))
        while waiting:
            result = waiting.pop()
            if result in self.steps and result not in done:
                missing = [each for each in self.steps[result].sources if each in self.steps and each not in done]
                if missing:
                    waiting += [result, *reversed(missing)]
                else:
                    done[result] = None
        return list(done)

    def last_uses(self, order: Sequence[Map]) -> dict[Map, Map]:
        """For each map that a step of `order` reads, the last one to do so."""
        return {source: result for result in order for source in self.steps[result].sources}

    def begin_view(self) -> None:
        """Each view that joins a graph may have `MAX_TERMS` of its own."""
        self._terms = 0

    def count_operation(self, channels: int) -> None:
        """Even a channel that only passes through costs time to follow."""
        self._count_terms(channels)
        self.operations_applied += 1

    def _count_terms(self, count: int) -> None:
        self._terms += count
        require(self._terms <= MAX_TERMS, f"it has more than {MAX_TERMS:,} terms; use fewer channels or taps")

    def _add(self, step: Step, bounds: Bounds) -> Map:
        self._count_terms(len(step.terms))
        if step not in self._results:
            require(
                fits([*bounds, *(value for term in step.terms for value in term.bounds)], 32),
                "it overflows 32 bits; use smaller taps and weights, or scale or clip the values first",
            )
            result = Map(len(self.pixels) + len(self.steps), bounds, step.terms[0].source.block * step.stride)
            self._results[step], self.steps[result] = result, step
        return self._results[step]


def fits(values: Iterable[int], bits: int) -> bool:
    return all(abs(value) < 1 << bits - 1 for value in values)
