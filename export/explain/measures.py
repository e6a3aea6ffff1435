"""Works out from a streaming view's steps what each of its maps measures, and which pixels it reads.

A linear filter is known by its lowest moments that are not zero: a sum of weights means a tone, a first moment an
edge, and a second a line or a spot.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from clausewright.views.graph import Fold, Graph, Map, Step

from .conditions import Floats

_ORDERS = (([0], [0]), ([1, 0], [0, 1]), ([2, 1, 0], [0, 1, 2]))  # powers of y, and of x


class Form(Enum):
    LINEAR = auto()
    ONE_SIGN = auto()  # how strongly a filter responds, where it is positive
    EITHER_SIGN = auto()
    UNKNOWN = auto()


class Reach(NamedTuple):
    """The pixels that a value is made from, counted from its block's corner. `bottom` and `right` are past them."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def around(cls, parts: list[Self]) -> Self:
        tops, bottoms, lefts, rights = zip(*parts, strict=True)
        return cls(min(tops), max(bottoms), min(lefts), max(rights))

    def moved(self, down: int, right: int) -> "Reach":
        return Reach(self.top + down, self.bottom + down, self.left + right, self.right + right)


class Pattern(NamedTuple):
    order: int
    colour: Floats
    """A weight for each channel."""
    moments: Floats
    """Of that order: (1), (y, x) or (y², xy, x²)."""


@dataclass(frozen=True)
class Measure:
    form: Form
    moments: Floats
    """[channel, i, j] is the sum of the filter's weights times y^i x^j."""
    reach: Reach

    @cached_property
    def pattern(self) -> Pattern | None:
        """None unless it is one shape in one colour."""
        if self.form is not Form.UNKNOWN:
            for order, (ys, xs) in enumerate(_ORDERS):
                if np.abs(moments := self.moments[:, ys, xs]).max() > 1e-12 * np.abs(self.moments).max():
                    colours, sizes, shapes = np.linalg.svd(moments, full_matrices=False)
                    is_one = sizes[1:].sum() < 1e-9 * sizes[0]
                    return Pattern(order, colours[:, 0], sizes[0] * shapes[0]) if is_one else None
        return None


def measure_maps(graph: Graph) -> dict[Map, Measure]:
    measures = {}
    for channel in graph.pixels:
        moments = np.zeros((len(graph.pixels), 3, 3))
        moments[channel.number, 0, 0] = 1
        measures[channel] = Measure(Form.LINEAR, moments, Reach(0, 1, 0, 1))
    for result, step in graph.steps.items():
        measures[result] = _measure(step, measures)
    return measures


def _measure(step: Step, measures: dict[Map, Measure]) -> Measure:
    block, sources = step.terms[0].source.block, [measures[source] for source in step.sources]
    terms = [(term.weight, measures[term.source], term.down * block, term.right * block) for term in step.terms]
    reach = Reach.around([source.reach.moved(down, right) for _, source, down, right in terms])
    first, forms = replace(sources[0], reach=reach), {source.form for source in sources}
    if step.fold == Fold.SUM and forms == {Form.LINEAR}:
        moved = (weight * _shift(down) @ source.moments @ _shift(right).T for weight, source, down, right in terms)
        return replace(first, moments=np.sum(list(moved), axis=0) / 2**step.shift)
    if step.fold == Fold.SUM and all(term.weight > 0 for term in step.terms):
        if len(sources) == 1:  # pooling
            return first
        if forms == {Form.ONE_SIGN} and len(sources) == 2 and np.allclose(first.moments, -sources[1].moments):
            return replace(first, form=Form.EITHER_SIGN)
    if step.fold == Fold.GREATEST and forms == {Form.LINEAR} and step.start == 0:
        return replace(first, form=Form.ONE_SIGN if len(terms) == 1 else Form.EITHER_SIGN)
    if step.fold == Fold.LEAST and forms == {Form.ONE_SIGN}:
        # The weaker of two edges is strongest in the direction between them.
        between = replace(first, moments=np.sum([source.moments for source in sources], axis=0))
        if all(each.pattern and each.pattern.order == 1 for each in (*sources, between)):
            return between
    return replace(first, form=Form.UNKNOWN)


def _shift(offset: int) -> Floats:
    return np.array([[1, 0, 0], [offset, 1, 0], [offset**2, 2 * offset, 1]], np.float64)
