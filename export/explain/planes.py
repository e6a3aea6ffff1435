"""Describes each plane of a view in words, and finds which pixels its cells read.

A streaming view's meaning is worked out from its steps. A linear filter is known by its lowest moments that are not
zero: a sum of weights means a tone, a first moment an edge, and a second moment a line or a spot.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from clausewright import Composite, Specialist
from clausewright.views import StreamingView
from clausewright.views.graph import Fold, Graph, Map, Step
from clausewright.views.host import HOST_VIEWS
from clausewright.views.operations import trace
from clausewright.views.options import checked_options

from . import conditions
from .conditions import Floats, Hue, Pair

_ORDERS = (([0], [0]), ([1, 0], [0, 1]), ([2, 1, 0], [0, 1, 2]))  # powers of y, and of x


class _Form(Enum):
    LINEAR = auto()
    ONE_SIGN = auto()  # how strongly a filter responds, where it is positive
    EITHER_SIGN = auto()
    UNKNOWN = auto()


class ReceptiveField(NamedTuple):
    """The pixels that a value is made from, counted from its block's corner. `bottom` and `right` are past them."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def around(cls, parts: list[Self]) -> Self:
        tops, bottoms, lefts, rights = zip(*parts, strict=True)
        return cls(min(tops), max(bottoms), min(lefts), max(rights))

    def moved(self, down: int, right: int) -> "ReceptiveField":
        return ReceptiveField(self.top + down, self.bottom + down, self.left + right, self.right + right)


class _Pattern(NamedTuple):
    order: int
    colour: Floats
    """A weight for each channel."""
    moments: Floats
    """Of that order: (1), (y, x) or (y², xy, x²)."""


@dataclass(frozen=True)
class _Filter:
    form: _Form
    moments: Floats
    """[channel, i, j] is the sum of the filter's weights times y^i x^j."""
    reach: ReceptiveField

    @cached_property
    def pattern(self) -> _Pattern | None:
        """None unless it is one shape in one colour."""
        if self.form is not _Form.UNKNOWN:
            for order, (ys, xs) in enumerate(_ORDERS):
                if np.abs(moments := self.moments[:, ys, xs]).max() > 1e-12 * np.abs(self.moments).max():
                    colours, sizes, shapes = np.linalg.svd(moments, full_matrices=False)
                    is_one = sizes[1:].sum() < 1e-9 * sizes[0]
                    return _Pattern(order, colours[:, 0], sizes[0] * shapes[0]) if is_one else None
        return None


def analyse_filters(graph: Graph) -> dict[Map, _Filter]:
    filters = {}
    for channel in graph.pixels:
        moments = np.zeros((len(graph.pixels), 3, 3))
        moments[channel.number, 0, 0] = 1
        filters[channel] = _Filter(_Form.LINEAR, moments, ReceptiveField(0, 1, 0, 1))
    for result, step in graph.steps.items():
        filters[result] = _filter_of(step, filters)
    return filters


def _filter_of(step: Step, filters: dict[Map, _Filter]) -> _Filter:
    block, sources = step.terms[0].source.block, [filters[source] for source in step.sources]
    terms = [(term.weight, filters[term.source], term.down * block, term.right * block) for term in step.terms]
    reach = ReceptiveField.around([source.reach.moved(down, right) for _, source, down, right in terms])
    first, forms = replace(sources[0], reach=reach), {source.form for source in sources}
    if step.fold == Fold.SUM and forms == {_Form.LINEAR}:
        moved = (weight * _shift(down) @ source.moments @ _shift(right).T for weight, source, down, right in terms)
        return replace(first, moments=np.sum(list(moved), axis=0) / 2**step.shift)
    if step.fold == Fold.SUM and all(term.weight > 0 for term in step.terms):
        if len(sources) == 1:  # pooling
            return first
        if forms == {_Form.ONE_SIGN} and len(sources) == 2 and np.allclose(first.moments, -sources[1].moments):
            return replace(first, form=_Form.EITHER_SIGN)
    if step.fold == Fold.GREATEST and forms == {_Form.LINEAR} and step.start == 0:
        return replace(first, form=_Form.ONE_SIGN if len(terms) == 1 else _Form.EITHER_SIGN)
    if step.fold == Fold.LEAST and forms == {_Form.ONE_SIGN}:
        # The weaker of two edges is strongest in the direction between them.
        between = replace(first, moments=np.sum([source.moments for source in sources], axis=0))
        if all(each.pattern and each.pattern.order == 1 for each in (*sources, between)):
            return between
    return replace(first, form=_Form.UNKNOWN)


def _shift(offset: int) -> Floats:
    return np.array([[1, 0, 0], [offset, 1, 0], [offset**2, 2 * offset, 1]], np.float64)


class PlaneDescription(NamedTuple):
    source: int
    level: int
    """Of two planes with one source, that of the higher level implies the other."""
    conditions: Pair
    is_pixel: bool = False
    """Whether the source is a channel of the image itself."""


@dataclass(frozen=True)
class ViewDescription:
    planes: list[PlaneDescription]
    block: int = 1
    """The pixels from one cell to the next."""
    reach: ReceptiveField | None = None
    """The pixels that a cell reads. None if the cells are not places in the image."""


def is_bgr(model: Composite) -> bool:
    camera = model.preparation.camera
    return (camera.colours if camera else model.preparation.channel_order) == "bgr"


def describe_view(model: Composite, specialist: Specialist) -> ViewDescription:
    view, geometry = specialist.view, specialist.clauses.geometry
    hues = conditions.channel_hues(model.image_shape[2], is_bgr(model))
    if isinstance(view, StreamingView):
        return _describe_streaming(view, hues)
    options = checked_options(view.name, HOST_VIEWS["hog"], view.options) if view.name == "hog" else {}
    bins, count = options.get("bins", 0), geometry.planes
    pairs = (_host_plane(view.name, plane, count, hues, bins) for plane in range(count))
    aligned = view.name != "hog" and geometry.shape[:2] == model.image_shape[:2]
    # An adaptive thermometer's eight planes are rising levels of one channel.
    levels = 8 if view.name == "adaptive-thermometer" else 1
    planes = [PlaneDescription(*divmod(plane, levels), pair) for plane, pair in enumerate(pairs)]
    return ViewDescription(planes, reach=ReceptiveField(0, 1, 0, 1) if aligned else None)


def _host_plane(view: str, plane: int, planes: int, hues: list[Hue], bins: int) -> Pair:
    if view == "hog":
        return conditions.edge(conditions.BRIGHTNESS, 360 * (plane % bins + 0.5) / bins, False, None)
    if view == "canny" and plane < len(hues):
        return conditions.shape(f"outline in {hues[plane].quantity.lower()}", "spot", inks=hues[plane].inks)
    if view == "reshaped-bits" and planes == 1:
        return conditions.tone(conditions.BRIGHTNESS, 1, True)
    if view == "otsu" and plane < len(hues):
        return conditions.tone(hues[plane], 128, True, "the image's own threshold")
    if view == "adaptive-thermometer" and plane < 8 * len(hues):
        rank = plane % 8 + 1
        return conditions.tone(hues[plane // 8], 256 * rank / 9, False, f"the image's own level {rank} of 8")
    return conditions.unnamed(plane)


def _describe_streaming(view: StreamingView, hues: list[Hue]) -> ViewDescription:
    graph = Graph(len(hues))
    planes = [(source, level or 0) for source, level in trace(view.operations, graph)]
    filters, levels = analyse_filters(graph), defaultdict(set)
    for source, level in planes:
        levels[source].add(level)
    meanings = [
        PlaneDescription(
            source.number,
            level,
            _name(source, filters[source], level, levels[source], hues) or conditions.unnamed(plane),
            source in graph.pixels,
        )
        for plane, (source, level) in enumerate(planes)
    ]
    return ViewDescription(
        meanings, planes[0][0].block, ReceptiveField.around([filters[source].reach for source in levels])
    )


def _name(source: Map, measure: _Filter, level: int, levels: set[int], hues: list[Hue]) -> Pair | None:
    pattern = measure.pattern
    if not pattern or not (found := conditions.find_hue(pattern.colour, hues)):
        return None
    (hue, sign), either, linear = found, measure.form is _Form.EITHER_SIGN, measure.form is _Form.LINEAR
    if pattern.order == 0 and hue.quantity:
        gain = measure.moments[:, 0, 0].sum()
        is_mean = linear and gain > 0 and source.bounds[0] == 0 and source.bounds[1] <= 255 * gain
        return conditions.tone(hue, level / gain, len(levels) == 1) if is_mean else None
    if level <= 0 and not linear:  # always true
        return None
    # A signed value that reaches a level of 0 or less is one whose opposite is not strong.
    flipped = level <= 0
    alike = sorted((other for other in levels if (other <= 0) == flipped), key=abs)
    strength = (alike.index(level) + 1, len(alike)) if len(alike) > 1 else None
    moments = pattern.moments * sign * (-1 if flipped else 1)
    pair = None
    if pattern.order == 0 and not either:
        pair = conditions.tint(hue if moments[0] > 0 else hue.opposite(), strength)
    elif pattern.order == 1:
        pair = conditions.edge(hue, math.degrees(np.arctan2(*moments.round(9) + 0.0)), either, strength)
    elif pattern.order == 2:
        pair = conditions.line_or_spot(hue, moments.round(9) + 0.0, either, strength)
    return pair[::-1] if pair and flipped else pair
