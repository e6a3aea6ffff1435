"""Decides which planes a model needs, and where each lies in the plane store."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from clausewright import Composite, Specialist
from clausewright.arrays import Integers
from clausewright.clauses import PixelLiterals
from clausewright.export.words import signed_width
from clausewright.views.graph import Map

from ..votes import chosen_literals, scaled_weights
from .dimensions import word_bits_for
from .program import CHUNK, ViewPasses
from .views import levels_of, operations_of, without_levels


class Voters:
    """The clauses of a specialist that have literals and can change a sum."""

    def __init__(self, specialist: Specialist) -> None:
        self.specialist, clauses = specialist, specialist.clauses
        voting = specialist.voting
        self.always = np.flatnonzero(voting & (clauses.lengths == 0))
        self.chosen = np.flatnonzero(voting & (clauses.lengths > 0))
        self.lengths = clauses.lengths[self.chosen]
        self.top, bottom, self.left, right = clauses.boxes[self.chosen].astype(np.int64).T
        self.rows, self.columns = bottom - self.top, right - self.left

    @cached_property
    def literals(self) -> PixelLiterals:
        return chosen_literals(self.specialist.clauses, self.chosen)

    @cached_property
    def weight_bits(self) -> int:
        return signed_width(scaled_weights(self.specialist, self.chosen))


@dataclass(frozen=True, eq=False)
class Placed:
    voters: Voters
    row_chunks: int
    page: int
    planes: Integers
    """The first chunk of each of the view's planes, counted from `page`."""

    def literal_words(self) -> Integers:
        """Each literal's bit for the top-left patch of its clause's box, and below that whether it is negated."""
        voters, literals = self.voters, self.voters.literals
        row, column = (np.repeat(corner, voters.lengths) for corner in (voters.top, voters.left))
        chunk = self.planes[literals.plane] + (row + literals.row) * self.row_chunks
        return (chunk * CHUNK + column + literals.column) << 1 | literals.negated


class Placement:
    """A literal's address reaches over one page. Views share a page, and the planes in it, for as long as they fit."""

    def __init__(self, model: Composite, passes: ViewPasses) -> None:
        self.levels: dict[Map, list[tuple[int, int]]] = {each: [] for each in passes.compared}
        """For each map, the level and the first chunk of each plane."""
        self.specialists: list[Placed] = []
        self.chunks = 0
        self._passes, self._page = passes, 0
        self._in_page: dict[tuple[Map, int], int] = {}
        sharing: dict[tuple[tuple[Map, int], ...], list[Voters]] = {}
        for voters in voters_of(model):
            sharing.setdefault(self._planes_of(voters.specialist), []).append(voters)
        for planes in sorted(sharing, key=lambda planes: planes[0][0].block):
            self._place(planes, sharing[planes])

    def _planes_of(self, specialist: Specialist) -> tuple[tuple[Map, int], ...]:
        operations = operations_of(specialist)
        sources = self._passes.sources[without_levels(operations)]
        levels = levels_of(operations, len(self._passes.pixels))
        return tuple(
            (each, min(max(level, each.bounds[0]), each.bounds[1] + 1))
            for each, level in zip(sources, levels, strict=True)
        )

    def _place(self, planes: tuple[tuple[Map, int], ...], sharers: list[Voters]) -> None:
        passes, first_map = self._passes, planes[0][0]
        read = np.bincount(np.concatenate([voters.literals.plane for voters in sharers]))
        used, size = [planes[index] for index in np.flatnonzero(read)], passes.plane_chunks(first_map)
        reach = (1 << word_bits_for(passes) - 1) // CHUNK
        if self.chunks + size * len(set(used) - set(self._in_page)) > self._page + reach:
            self._page, self._in_page = self.chunks, {}
        for source, level in used:
            if (source, level) not in self._in_page:
                self._in_page[source, level] = self.chunks - self._page
                self.levels[source].append((level, self.chunks))
                self.chunks += size
        starts = np.array([self._in_page.get(plane, 0) for plane in planes])
        self.specialists += [Placed(voters, passes.row_chunks(first_map), self._page, starts) for voters in sharers]


@lru_cache(maxsize=2)
def voters_of(model: Composite) -> list[Voters]:
    return [Voters(specialist) for specialist in model.specialists]


placement_for = lru_cache(maxsize=2)(Placement)
