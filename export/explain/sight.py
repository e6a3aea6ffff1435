"""How a specialist sees an image: what each plane of its view means, and where its cells lie."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clausewright import Camera, Composite, Specialist
from clausewright.views import StreamingView
from clausewright.views.declaration import trace
from clausewright.views.graph import Graph, Map
from clausewright.views.host import HOST_VIEWS
from clausewright.views.options import checked_options

from . import conditions
from .conditions import Hue, Pair
from .measures import Form, Measure, Reach, measure_maps


class Meaning(NamedTuple):
    source: int
    level: int
    """Of two planes with one source, that of the higher level implies the other."""
    conditions: Pair
    is_pixel: bool = False
    """Whether the source is a channel of the image itself."""


@dataclass(frozen=True)
class Sight:
    planes: list[Meaning]
    block: int = 1
    """The pixels from one cell to the next."""
    reach: Reach | None = None
    """The pixels that a cell reads. None if the cells are not places in the image."""


def is_bgr(model: Composite) -> bool:
    capture = model.capture
    return (capture.colours if isinstance(capture, Camera) else model.preparation.channel_order) == "bgr"


def sight_of(model: Composite, specialist: Specialist) -> Sight:
    view, geometry = specialist.view, specialist.clauses.geometry
    hues = conditions.channel_hues(model.image_shape[2], is_bgr(model))
    if isinstance(view, StreamingView):
        return _streaming_sight(view, hues)
    options = checked_options(view.name, HOST_VIEWS["hog"], view.options) if view.name == "hog" else {}
    bins, count = options.get("bins", 0), geometry.planes
    pairs = (_host_plane(view.name, plane, count, hues, bins) for plane in range(count))
    aligned = view.name != "hog" and geometry.shape[:2] == model.image_shape[:2]
    # An adaptive thermometer's eight planes are rising levels of one channel.
    levels = 8 if view.name == "adaptive-thermometer" else 1
    planes = [Meaning(*divmod(plane, levels), pair) for plane, pair in enumerate(pairs)]
    return Sight(planes, reach=Reach(0, 1, 0, 1) if aligned else None)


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


def _streaming_sight(view: StreamingView, hues: list[Hue]) -> Sight:
    graph = Graph(len(hues))
    planes = [(source, level or 0) for source, level in trace(view.operations, graph)]
    measures, levels = measure_maps(graph), defaultdict(set)
    for source, level in planes:
        levels[source].add(level)
    meanings = [
        Meaning(
            source.number,
            level,
            _name(source, measures[source], level, levels[source], hues) or conditions.unnamed(plane),
            source in graph.pixels,
        )
        for plane, (source, level) in enumerate(planes)
    ]
    return Sight(meanings, planes[0][0].block, Reach.around([measures[source].reach for source in levels]))


def _name(source: Map, measure: Measure, level: int, levels: set[int], hues: list[Hue]) -> Pair | None:
    pattern = measure.pattern
    if not pattern or not (found := conditions.find_hue(pattern.colour, hues)):
        return None
    (hue, sign), either, linear = found, measure.form is Form.EITHER_SIGN, measure.form is Form.LINEAR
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
