# amaranth: UnusedElaboratable=no
"""Chooses the blocks for a streaming view's operations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from amaranth import Shape
from amaranth.lib import wiring

from clausewright import arrays
from clausewright.errors import naming
from clausewright.views import Absolute, BlockSum, Clip, Compare, Fork, Minimum, Mix, Scale, Stencil, StreamingView
from clausewright.views.graph import Graph, Map, Plane
from clausewright.views.operations import Operation, Operations

from .branches import Branches
from .fields import Field, holding, side_by_side, total_width
from .limits import check_beat
from .linear_map import Combination, LinearMap
from .pointwise import Comparator, Least, Mapper, Selector, clipped
from .run_sum import RunSum
from .stencil import stencil_blocks
from .streams import Chain

_Channel = Map | Plane
_Blocks = dict[str, wiring.Component]


def view_chain(view: StreamingView, image_shape: arrays.Shape, period: int) -> Chain:
    """From a pixel, channel 0 in the lowest byte, to its planes, plane 0 lowest. Images start `period` clocks apart."""
    builder = _Builder(image_shape, period)
    with naming(f"view {view.name!r}"):
        [planes] = builder.follow([view.operations], builder.graph.pixels)
        return builder.finish(planes)


class _Builder:
    """Adds blocks to a chain, and knows which channels the last one's beats hold, and when they leave it."""

    def __init__(self, image_shape: arrays.Shape, period: int) -> None:
        height, width, channels = image_shape
        self.graph, self._size, self._period = Graph(channels), (height, width), period
        self._blocks: _Blocks = {}
        self._beat: list[_Channel] = list(self.graph.pixels)
        self._times = np.arange(height * width)

    def follow(self, branches: Sequence[Operations], channels: list[Any]) -> list[list[Any]]:
        """The channels that each branch gives. Branches share blocks for as long as their operations are the same."""
        while all(branches) and len({branch[0] for branch in branches}) == 1:
            channels = self._apply(branches[0][0], channels)
            branches = [branch[1:] for branch in branches]
        if not any(branches):
            return [channels] * len(branches)
        groups: dict[Operations, list[Operations]] = defaultdict(list)
        for branch in branches:
            groups[branch[:1]].append(branch)
        arms, beat = [], []
        results: dict[Operations, list[Any]] = {}
        for group in groups.values():
            arm = copy(self)
            arm._blocks = {}
            given = arm.follow(group, channels)
            results.update(zip(group, given, strict=True))
            arms.append(arm.finish(_distinct(channel for each in given for channel in each)))
            beat += arm._beat
        self._add({"fork": Branches(arms, self._times, self._period)}, beat)
        return [results[branch] for branch in branches]

    def finish(self, channels: Sequence[_Channel]) -> Chain:
        if self._beat != channels or not self._blocks:
            self._select(channels)
        return Chain(self._blocks)

    def _apply(self, operation: Operation, maps: list[Map]) -> list[Any]:
        if isinstance(operation, Fork):
            return [channel for branch in self.follow(operation.branches, maps) for channel in branch]
        results: list[Any] = operation.apply(self.graph, maps)
        if not set(results) <= set(self._beat):  # or it only picks channels, or changes nothing
            self._build(operation, maps, results)
        return results

    def _build(self, operation: Operation, maps: list[Map], results: list[Any]) -> None:
        beat, sources = _distinct(results), _distinct(maps)
        if isinstance(operation, Stencil | BlockSum) and self._beat != sources:
            self._select(sources)
        bits, fields, shapes = self._width(), self._fields(), _shapes(beat)
        bounds, (height, width) = [source.bounds for source in sources], maps[0].size(*self._size)

        def origins(items: Sequence[Any]) -> list[Any]:
            """Of `items`, which stand for the results in turn, one for each channel of the new beat."""
            return list(dict(zip(results, items, strict=True)).values())

        inputs = [fields[each] for each in maps]
        blocks: _Blocks
        match operation:
            case Stencil():
                blocks = stencil_blocks(operation, bounds, height, width)
            case BlockSum(size):
                across = RunSum(bounds, size, width, 1)
                blocks = {"across": across, "down": RunSum(across.bounds, size, height, width // size)}
            case Mix(weights):
                rows = [list(zip(map(int, row), inputs, strict=True)) for row in origins(weights)]
                blocks = {"mix": LinearMap(bits, list(map(Combination, shapes, rows)))}
            case Minimum(groups):
                blocks = {"minimum": Least(bits, [[inputs[k] for k in group] for group in origins(groups)], shapes)}
            case Absolute():
                blocks = {"absolute": Mapper(bits, origins(inputs), shapes, abs)}
            case Clip():
                blocks = {"clip": Mapper(bits, origins(inputs), shapes, partial(clipped, operation))}
            case Scale(shift):
                blocks = {"scale": Selector(bits, origins(inputs), shapes, int(shift))}
            case Compare():
                blocks = {"compare": Comparator(bits, [(fields[source], level) for source, level in beat])}
            case _:
                raise AssertionError(f"{operation} has no gates")
        self._add(blocks, beat)

    def _select(self, channels: Sequence[_Channel]) -> None:
        fields = self._fields()
        self._add({"select": Selector(self._width(), [fields[each] for each in channels], _shapes(channels))}, channels)

    def _add(self, blocks: _Blocks, beat: Sequence[_Channel]) -> None:
        for name, block in blocks.items():
            check_beat(len(block.o.payload))
            self._blocks[f"{name}{len(self._blocks)}"] = block
            self._times = block.departures(self._times)
        self._beat = list(beat)

    def _fields(self) -> dict[_Channel, Field]:
        return dict(zip(self._beat, side_by_side(_shapes(self._beat)), strict=True))

    def _width(self) -> int:
        return total_width(_shapes(self._beat))


def _distinct(channels: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(channels))


def _shapes(channels: Sequence[_Channel]) -> list[Shape]:
    return [Shape(1) if isinstance(channel, Plane) else holding(channel.bounds) for channel in channels]
