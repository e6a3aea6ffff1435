"""The C that computes the streaming views, and the buffers that hold their bit planes.

Only the planes that a clause reads are made, and each only once, however many views have it. The work is split into
stages, each of which makes one row of several maps in one loop. A map is stored only if it is thresholded, or read at a
neighbouring pixel or by two stages, and then only for the rows that are still needed. Any other lives in a register.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from clausewright import Composite, Specialist
from clausewright.arrays import Integers, Shape
from clausewright.views import HostView, StreamingView
from clausewright.views.graph import Bounds, Fold, Graph, Map, Plane, Step, fits
from clausewright.views.operations import trace

from .tables import WORD_BITS, CArray, CInteger, aligned, ceiling

_MOST_UNROLLED = 2  # a stage computes the maps under its blocks itself, for blocks of up to this side
_MOST_LEVELS = 6  # in one loop, which holds a word in a register for each


@dataclass(eq=False)
class PlaneBuffer:
    """Bit planes of one size, by (plane, row, word). Bit x of a row is column x. The C calls it a sheet."""

    number: int
    height: int
    width: int
    fed: int | None
    """Which of the caller's host views it is; None if it is computed."""
    fed_bytes: int
    """The bytes that a pixel of the host view takes."""
    places: dict[Plane | int, int] = field(default_factory=dict)
    """The place of each plane: a comparison, or a bit of a host view's pixel."""

    @property
    def row_words(self) -> int:
        return ceiling(self.width, WORD_BITS)

    @property
    def plane_words(self) -> int:
        return self.height * self.row_words

    @property
    def array(self) -> CArray:
        return CArray(CInteger.holding(0, 2 ** min(self.width, WORD_BITS) - 1), len(self.places) * self.plane_words)


class PlaneBuffers:
    """All of a model's plane buffers. They grow as the specialists ask for planes."""

    def __init__(self, model: Composite) -> None:
        self.graph, self._host_views = Graph(model.image_shape[2]), list(model.host_views)
        views = dict.fromkeys(specialist.view for specialist in model.specialists)
        self._planes = {view: trace(view.operations, self.graph) for view in views if isinstance(view, StreamingView)}
        self._buffers: dict[HostView | int, PlaneBuffer] = {}

    @property
    def all(self) -> list[PlaneBuffer]:
        return list(self._buffers.values())

    def place(self, specialist: Specialist, used: Integers) -> tuple[PlaneBuffer, list[int]]:
        """Makes room for the `used` planes of its view, and says where they are."""
        view, (height, width, depth) = specialist.view, specialist.clauses.geometry.shape
        key: HostView | int
        if isinstance(view, StreamingView):
            planes: list[Plane | int] = [self._planes[view][plane] for plane in used]
            key, fed = self._planes[view][0].source.block, None
        else:
            assert isinstance(view, HostView)
            planes, key, fed = used.tolist(), view, self._host_views.index(view)
        buffer = self._buffers.setdefault(key, PlaneBuffer(len(self._buffers), height, width, fed, ceiling(depth, 8)))
        return buffer, [buffer.places.setdefault(plane, len(buffer.places)) for plane in planes]

    def densities(self, specialist: Specialist) -> list[float]:
        """A guess at how often each plane is set: the levels on a map are mostly its quantiles."""
        if not isinstance(specialist.view, StreamingView):
            return [0.5] * specialist.clauses.geometry.planes
        planes, levels = self._planes[specialist.view], dict[Map, list[int]]()
        for source, level in planes:
            levels.setdefault(source, []).append(level or 0)
        return [sum(other >= (level or 0) for other in levels[m]) / (len(levels[m]) + 1) for m, level in planes]


@dataclass(eq=False)
class RowStage:
    """A loop that makes its row y at the time `block` · y + `delay`, where time is counted in the image's rows."""

    number: int
    block: int
    height: int
    width: int
    stored: list[Map] = field(default_factory=list)
    delay: int = 0
    rows_needed: int = 1
    margin: int = 0
    """The copies of the border pixel on each side of a row."""
    padded: set[Map] = field(default_factory=set)
    """The maps that are read there."""

    @property
    def ring(self) -> int:
        """A power of two, so that finding a row takes no division."""
        return 1 << (min(self.rows_needed, self.height) - 1).bit_length()

    @property
    def rows(self) -> int:
        return min(self.ring, self.height)

    @property
    def fields(self) -> list[tuple[CInteger, Map]]:
        """The widest first, so that there is no padding between them."""
        return sorted(((CInteger.holding(*each.bounds), each) for each in self.stored), key=lambda pair: -pair[0].size)

    @property
    def size(self) -> int:
        sizes = [kind.size for kind, _ in self.fields]
        return aligned((sum(sizes) + -sum(sizes) % sizes[0]) * (self.width + 2 * self.margin) * self.rows)


def _assign_stages(graph: Graph, compared: Collection[Map], shape: Shape) -> dict[Map, RowStage]:
    """The stage that stores each map that must be stored."""
    order = sorted(graph.order(list(compared)))
    stored, levels = {each for each in compared if each in graph.steps}, dict.fromkeys(graph.pixels, 0)
    readers = defaultdict[Map, list[Map]](list)
    for result in order:
        step, levels[result] = graph.steps[result], 0
        for _, source, down, right in step.terms:
            # The image is whole, so only a read past its sides needs a padded copy.
            at_neighbour = step.stride == 1 and bool(right or (down and source in graph.steps))
            if at_neighbour:
                stored.add(source)
            levels[result] = max(levels[result], levels[source] + at_neighbour)
            readers[source].append(result)
    keys = {each: (levels[each], each.block) for each in stored}
    for result in reversed(order):
        if result not in stored:
            key, *others = {keys[reader] for reader in readers[result]}
            if others or key[1] > _MOST_UNROLLED * result.block:
                stored.add(result)
                key = levels[result], result.block
            keys[result] = key
    stages = {
        key: RowStage(number, key[1], shape[0] // key[1], shape[1] // key[1])
        for number, key in enumerate(sorted(set(keys.values())))
    }
    for each in sorted(stored):
        stages[keys[each]].stored.append(each)
    return {each: stages[keys[each]] for each in sorted(stored)}


class _Operand(NamedTuple):
    """A value of a map, from the corner of the block under the stage's pixel."""

    source: Map
    down: int
    right: int

    def __str__(self) -> str:
        offset = f"_{self.down}_{self.right}".replace("-", "n") if self.down or self.right else ""
        return f"m{self.source.number}{offset}"


class _Row(NamedTuple):
    """A row that the loop reads, of a stage or else of the image."""

    stage: RowStage | None
    down: int

    def __str__(self) -> str:
        return f"{f'stage{self.stage.number}' if self.stage else 'image'}_row{self.down}".replace("-", "_n")


class LoopBody:
    """The C statements that make one pixel of a stage."""

    def __init__(self, stage: RowStage, graph: Graph, homes: dict[Map, RowStage]) -> None:
        self.stage, self._graph, self._homes = stage, graph, homes
        self.loads: dict[_Operand, _Row] = {}
        self.computed: dict[_Operand, list[_Operand]] = {}
        waiting = [_Operand(each, 0, 0) for each in stage.stored]
        while waiting:
            place = waiting.pop()
            if place not in self.loads and place not in self.computed:
                waiting += self._visit(place)

    def _visit(self, place: _Operand) -> list[_Operand]:
        home, step = self._homes.get(place.source, self.stage), self._graph.steps.get(place.source)
        if home is not self.stage or step is None:
            self.loads[place] = _Row(None if home is self.stage else home, place.down)
            return []
        down, right = place.down * step.stride, place.right * step.stride
        self.computed[place] = [_Operand(term.source, down + term.down, right + term.right) for term in step.terms]
        return self.computed[place]

    @property
    def rows(self) -> list[_Row]:
        return sorted(set(self.loads.values()), key=str)

    @property
    def reads_image(self) -> bool:
        return any(row.stage is None for row in self.loads.values())

    @property
    def operations(self) -> int:
        """Roughly the number of instructions that a pixel's arithmetic takes."""
        steps = [self._graph.steps[place.source] for place in self.computed]
        adding = sum(len(step.terms) * (1 if step.fold == Fold.SUM else 2) + 3 * (step.shift > 0) for step in steps)
        weights = [abs(term.weight) for step in steps for term in step.terms]
        long_constants = sum(value >= 1 << 12 for value in (*weights, *(abs(step.start) for step in steps)))
        return adding + 2 * sum(weight > 2 for weight in weights) + 3 * long_constants

    def statements(self) -> list[str]:
        """Each value comes as late as it can, so that few are held at a time."""
        lines: dict[_Operand, list[str]] = {}
        waiting = [_Operand(each, 0, 0) for each in reversed(self.stage.stored)]
        while waiting:
            place = waiting.pop()
            if missing := [each for each in self.computed.get(place, ()) if each not in lines]:
                waiting += [place, *reversed(missing)]
            elif place not in lines:
                lines[place] = self._define(place)
                if self._homes.get(place.source) is self.stage and place.down == 0:
                    lines[place].append(f"out[x].{place} = ({CInteger.holding(*place.source.bounds)}){place};")
        return [line for each in lines.values() for line in each]

    def _define(self, place: _Operand) -> list[str]:
        if place in self.computed:
            return _step_lines(str(place), self._graph.steps[place.source], list(map(str, self.computed[place])))
        row, number, channels = self.loads[place], place.source.number, len(self._graph.pixels)
        ratio = self.stage.block // place.source.block
        if row.stage is None:
            return [f"int32_t {place} = {row}[{linear([(ratio * channels, 'x')], place.right * channels + number)}];"]
        return [f"int32_t {place} = {row}[{linear([(ratio, 'x')], place.right)}].m{number};"]


def _step_lines(name: str, step: Step, operands: list[str]) -> list[str]:
    terms = [(term.weight, operand) for term, operand in zip(step.terms, operands, strict=True)]
    if step.fold == Fold.SUM:
        bounds = [term.bounds for term in step.terms]
        lines = [f"int32_t {name} = {exact_sum(terms, bounds, step.start)};"]
        if step.shift:  # C leaves the shift of a negative number to the compiler
            signed = f"{name} < 0 ? ~(~{name} >> {step.shift}) : " * (sum(low for low, _ in bounds) + step.start < 0)
            lines.append(f"{name} = {signed}{name} >> {step.shift};")
        return lines
    least = step.fold == Fold.LEAST
    moot = any(term.bounds[1] <= step.start if least else term.bounds[0] >= step.start for term in step.terms)
    first, *others = [linear([term]) for term in terms] + [str(step.start)] * (not moot)
    choices = (f"{name} = {name} {'<' if least else '>'} {other} ? {name} : {other};" for other in others)
    return [f"int32_t {name} = {first};", *choices]


def exact_sum(terms: Sequence[tuple[int, str]], bounds: Sequence[Bounds], start: int) -> str:
    """A C expression for a sum whose terms and total fit 32 bits, although a partial sum may not."""
    lows, highs = zip((start, start), *bounds, strict=True)
    if fits([sum(min(low, 0) for low in lows), sum(max(high, 0) for high in highs)], 32):
        return linear(terms, start)
    return f"(int32_t)({linear([(1, f'(int64_t)({linear([term])})') for term in terms], start)})"


def linear(terms: Sequence[tuple[int, str]], constant: int = 0) -> str:
    parts = [(weight, name if abs(weight) == 1 else f"{abs(weight)} * {name}") for weight, name in terms if weight]
    parts += [(constant, str(abs(constant)))] * (constant != 0)
    text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[2:] if text[0] == "+" else "-" + text[2:]


class ThresholdLoop(NamedTuple):
    """One loop along a row of a map. It gives a row of a plane for each level."""

    source: Map
    stage: RowStage | None
    """None for a channel of the image."""
    buffer: PlaneBuffer
    places: list[int]
    levels: list[int]

    @property
    def difference(self) -> CInteger:
        """A level less a value, in a type whose top bit is then its sign."""
        return CInteger(4 if self.source.bounds[1] - self.source.bounds[0] < 2**31 - 1 else 8, signed=False)


@dataclass(frozen=True, eq=False)
class ViewCode:
    """The streaming views of a whole model: the stages in order, and the threshold loops that follow each."""

    bodies: list[LoopBody]
    comparisons: list[ThresholdLoop]

    @staticmethod
    def of(buffers: PlaneBuffers, shape: Shape) -> "ViewCode":
        planes: dict[tuple[Map, PlaneBuffer], list[tuple[int, int]]] = {}
        for buffer in buffers.all:
            for plane, place in buffer.places.items():
                if isinstance(plane, Plane):
                    assert plane.level is not None
                    low, high = plane.source.bounds
                    planes.setdefault((plane.source, buffer), []).append((place, min(max(plane.level, low), high + 1)))
        homes = _assign_stages(buffers.graph, [source for source, _ in planes], shape)
        bodies = [
            LoopBody(stage, buffers.graph, homes) for stage in sorted(set(homes.values()), key=lambda s: s.number)
        ]
        for body in bodies:
            _schedule(body)
        comparisons = []
        for (source, buffer), pairs in planes.items():
            for start in range(0, len(pairs), _MOST_LEVELS):
                places, levels = map(list, zip(*pairs[start : start + _MOST_LEVELS], strict=True))
                comparisons.append(ThresholdLoop(source, homes.get(source), buffer, places, levels))
        return ViewCode(bodies, comparisons)

    @property
    def stages(self) -> list[RowStage]:
        return [body.stage for body in self.bodies]

    @property
    def duration(self) -> int:
        """The time until the last stage is done, in the image's rows."""
        return max(stage.delay + stage.block * (stage.height - 1) + 1 for stage in self.stages)

    def after(self, stage: RowStage | None) -> list[ThresholdLoop]:
        return [each for each in self.comparisons if each.stage is stage]


def _schedule(body: LoopBody) -> None:
    """Makes a stage wait for the rows that it reads, and their stages pad them and keep them for long enough."""
    stage, reads = body.stage, [(place, row.stage) for place, row in body.loads.items() if row.stage]
    stage.delay = max((source.delay + source.block * max(0, place.down) for place, source in reads), default=0)
    for place, source in reads:
        source.rows_needed = max(source.rows_needed, (stage.delay - source.delay) // source.block - place.down + 1)
        last = (stage.width - 1) * (stage.block // source.block) + place.right
        if (beyond := max(-place.right, last - (source.width - 1))) > 0:
            source.margin = max(source.margin, beyond)
            source.padded.add(place.source)
