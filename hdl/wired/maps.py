"""Lays the steps of streaming views out as a circuit."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby

from clausewright import Specialist
from clausewright.views import StreamingView
from clausewright.views.declaration import trace
from clausewright.views.graph import PIXEL_BOUNDS, Fold, Graph, Map, Plane, Step, Term
from clausewright.views.operations import Operations

from ..circuit import arithmetic
from ..circuit.nodes import Circuit, Kind, Node, Wire
from ..ports import InputStream
from .raster import Lanes, Raster

INPUT_TIME = 1  # the beat has a register of its own


def input_lanes(circuit: Circuit, source: InputStream, channel: int) -> list[Wire]:
    bits, bounds = (8, PIXEL_BOUNDS) if source.host_view is None else (1, (0, 1))
    offsets = (lane * source.pixel_bits + channel * bits for lane in range(source.width))
    return [Wire(circuit.number(Node(Kind.INPUT, (), (offset,), bounds)), INPUT_TIME) for offset in offsets]


def traced_views(specialists: Sequence[Specialist], channels: int) -> tuple[Graph, list[list[Plane]]]:
    """One graph for all the streaming views, and the planes of each specialist that has one. Change neither."""
    return _traced(
        tuple(each.view.operations for each in specialists if isinstance(each.view, StreamingView)), channels
    )


@lru_cache(maxsize=16)  # a search for what fits plans many models of the same views
def _traced(views: tuple[Operations, ...], channels: int) -> tuple[Graph, list[list[Plane]]]:
    graph = Graph(channels)
    traced = {operations: trace(operations, graph) for operations in dict.fromkeys(views)}
    return graph, [traced[operations] for operations in views]


class MapBuilder:
    """Builds a map only when a plane needs it."""

    def __init__(self, circuit: Circuit, source: InputStream, graph: Graph) -> None:
        self._circuit, self._source, self._graph = circuit, source, graph
        self._built = {each: input_lanes(circuit, source, each.number) for each in graph.pixels}

    def plane(self, planes: Sequence[Plane], number: int) -> list[Wire]:
        plane = planes[number]
        assert plane.level is not None
        if plane.source not in self._built:
            for result in self._graph.order([plane.source]):
                if result not in self._built:
                    self._built[result] = self._step(self._graph.steps[result], Raster(self._source, result.block))
        return [arithmetic.at_least(self._circuit, wire, int(plane.level)) for wire in self._built[plane.source]]

    def _step(self, step: Step, raster: Raster) -> list[Wire]:
        if step.stride > 1:
            wires = [self._block_sum(step, raster, lane) for lane in range(raster.lanes)]
        else:
            wires = [self._fold(step, self._operands(step.terms, raster, lane)) for lane in range(raster.lanes)]
        return arithmetic.aligned(self._circuit, [arithmetic.shifted(self._circuit, w, int(step.shift)) for w in wires])

    def _block_sum(self, step: Step, raster: Raster, lane: int) -> Wire:
        [source], size = step.sources, int(step.stride)
        fine, lanes = Raster(self._source, source.block), self._built[source]
        early = fine.tick(0, 0) - raster.tick(0, 0)
        rows = ([fine.value(lanes, down, size * lane + k).later(early) for k in range(size)] for down in range(size))
        return arithmetic.run_sum(self._circuit, [arithmetic.run_sum(self._circuit, row) for row in rows])

    def _fold(self, step: Step, operands: Sequence[Wire]) -> Wire:
        circuit, terms = self._circuit, step.terms
        if step.fold == Fold.SUM:
            return arithmetic.weighted_sum(circuit, zip((int(term.weight) for term in terms), operands, strict=True))
        greatest = step.fold == Fold.GREATEST
        if step.is_absolute:
            return arithmetic.absolute(circuit, operands[0])
        if len(terms) == 1:
            return arithmetic.limited(circuit, operands[0], int(step.start), greatest)
        return arithmetic.extreme(circuit, operands, greatest)  # its `start` is only a bound

    def _operands(self, terms: Sequence[Term], raster: Raster, lane: int) -> list[Wire]:
        operands = []
        for source, group in groupby(terms, key=lambda term: term.source):
            own = list(group)
            if any(term.down for term in own):
                operands += self._down(source, [term.down for term in own], raster, lane)
            else:
                operands += self._across(source, [lane + term.right for term in own], raster)
        return operands

    def _down(self, source: Map, offsets: list[int], raster: Raster, lane: int) -> list[Wire]:
        def outside(down: int, time: int) -> Wire:
            rows = range(-down) if down < 0 else range(raster.height - down, raster.height)
            return raster.in_rows(self._circuit, rows, time)

        offsets = [min(max(down, 1 - raster.height), raster.height - 1) for down in offsets]
        return self._within_border(offsets, 1, lambda down: raster.value(self._built[source], down, lane), outside)

    def _across(self, source: Map, columns: list[int], raster: Raster) -> list[Wire]:
        def outside(column: int, time: int) -> Wire:
            first, stop = raster.beats_from(-column), raster.beats_from(raster.width - column)
            return raster.in_beats(self._circuit, (*range(first), *range(stop, raster.beats)), time)

        columns = [min(max(column, raster.lanes - raster.width), raster.width - 1) for column in columns]
        lanes: Lanes = self._built[source]
        return self._within_border(columns, raster.lanes, lambda column: raster.value(lanes, 0, column), outside)

    def _within_border(
        self, offsets: list[int], inside: int, raw: Callable[[int], Wire], outside: Callable[[int, int], Wire]
    ) -> list[Wire]:
        """The taps at `offsets`. One that is `outside` the image repeats its neighbour, which is nearer.

        Offsets from 0 to below `inside` never are. All wait for the last tap, so that they share one line buffer.
        """
        circuit, taps = self._circuit, {offset: raw(offset) for offset in range(inside)}
        start = raw(max(0, *offsets)).time
        for offset in (*range(inside, max(offsets) + 1), *range(-1, min(offsets) - 1, -1)):
            pair = [taps[offset - 1 if offset > 0 else offset + 1], raw(offset)]
            time = max(start, *(wire.time for wire in pair))
            lows, highs = zip(*(circuit.nodes[wire.node].bounds for wire in pair), strict=True)
            choice = circuit.add(Kind.CHOICE, [outside(offset, time), *pair], (), (min(lows), max(highs)))
            taps[offset] = choice.times(pair[0].factor)
        return [taps[offset] for offset in offsets]
