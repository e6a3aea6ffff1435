"""The view program: the passes of an engine's views, and where their maps lie in each lane's scratch memory."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

from amaranth import Shape as BitShape
from amaranth.utils import ceil_log2

from clausewright.arrays import Shape
from clausewright.views.declaration import trace
from clausewright.views.graph import Graph, Map
from clausewright.views.operations import Operations

from .ordering import thrifty_order
from .passes import Kind, Pass, Tap, passes_for

CHUNK = 16
"""Planes are stored in chunks of this many bits, and a row is a power of two of them."""
MAX_LANES = CHUNK  # the lanes' chunks leave one a clock, while the next are made


class Read(NamedTuple):
    """One clock of a pass. A lane holds a strip of rows, and all lanes read at one address. So a tap that can
    leave the strip takes two reads: one from the neighbours' strips, and one `clamped` at the image's border.
    """

    tap: Tap
    clamped: bool
    inside: bool
    """Whether it counts where the tap stays inside the strip."""


class ViewPasses:
    """What does not depend on the number of lanes."""

    def __init__(self, views: tuple[Operations, ...], image_shape: Shape) -> None:
        self.height, self.width, channels = image_shape
        graph = Graph(channels)
        self.pixels = graph.pixels
        self.sources = {view: [plane.source for plane in trace(view, graph)] for view in views}
        """For each view, the map of each plane."""
        compared = list(dict.fromkeys(each for maps in self.sources.values() for each in maps))
        self.passes = thrifty_order(passes_for(graph, compared), compared, self.pixels)
        self.compared = [each.result for each in self.passes if each.kind == Kind.COMPARE]
        self.maps = list(dict.fromkeys([*self.pixels, *(each.result for each in self.passes)]))
        # A level may lie one above its map's bounds, and any value may be negated.
        self.value_bits = 1 + max(max(-each.bounds[0], each.bounds[1] + 1) for each in self.maps).bit_length()
        self.stored_bits = max(bits_for(each.bounds).width for each in self.maps)
        self.view_chunks = [sum(map(self.plane_chunks, self.sources[view])) for view in views]
        self.widest_row = max(map(self.row_chunks, self.compared))

    def columns(self, of: Map) -> int:
        return self.width // of.block

    def row_chunks(self, of: Map) -> int:
        return 1 << ceil_log2(-(-self.columns(of) // CHUNK))

    def plane_chunks(self, of: Map) -> int:
        return self.height // of.block * self.row_chunks(of)

    @cached_property
    def most_lanes(self) -> int:
        lanes = 1
        while lanes < MAX_LANES and self._splits_into(2 * lanes):
            lanes *= 2
        return lanes

    def _splits_into(self, lanes: int) -> bool:
        """Strips are equal, and a tap reaches no further than the next one."""
        return all(self.height % (lanes * each.block) == 0 for each in self.maps) and all(
            abs(tap.down) <= self.height // lanes // tap.source.block for each in self.passes for tap in each.taps
        )


class Program:
    def __init__(self, views: ViewPasses, lanes: int) -> None:
        self.views, self.lanes = views, lanes
        self.reads = [[read for tap in each.taps for read in self._reads(each, tap)] for each in views.passes]
        self.bases = self._allocate()
        self.scratch_words = max(base + self.words(each) for each, base in self.bases.items())

    def rows(self, of: Map) -> int:
        """In one lane's strip."""
        return self.views.height // of.block // self.lanes

    def column_bits(self, of: Map) -> int:
        return ceil_log2(self.views.columns(of))

    def words(self, of: Map) -> int:
        """A power of two, to which the map is aligned, so that an address needs no adder."""
        return 1 << self.column_bits(of) + ceil_log2(self.rows(of))

    def columns_visited(self, by: Pass) -> int:
        return CHUNK * self.views.row_chunks(by.result) if by.kind == Kind.COMPARE else self.views.columns(by.result)

    def _reads(self, of: Pass, tap: Tap) -> list[Read]:
        if self.lanes == 1:
            return [Read(tap, clamped=True, inside=True)]
        reads = [Read(tap, clamped=False, inside=True), Read(tap, clamped=True, inside=False)]
        return reads[:1] if 0 <= tap.down < of.stride else reads

    def _allocate(self) -> dict[Map, int]:
        """Each map takes the lowest free place, and gives it up after the last pass that reads it."""
        passes = self.views.passes
        last_reads = {source: index for index, each in enumerate(passes) for source in each.sources}
        bases: dict[Map, int] = {}
        for index, new in [*((0, each) for each in self.views.pixels), *enumerate(each.result for each in passes)]:
            if new not in bases:
                size = self.words(new)
                taken = {
                    place
                    for each, base in bases.items()
                    if last_reads.get(each, 0) >= index
                    for place in range(base // size, (base + self.words(each) - 1) // size + 1)
                }
                bases[new] = size * next(place for place in count() if place not in taken)
        return bases


view_passes = lru_cache(maxsize=64)(ViewPasses)
program_for = lru_cache(maxsize=256)(Program)


def bits_for(values: Iterable[int]) -> BitShape:
    """The narrowest shape that holds them all."""
    numbers = list(values)
    return BitShape.cast(range(min(numbers), max(numbers) + 1))
