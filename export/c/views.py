"""The streaming views of a whole model: its stages in order, and the comparisons that follow each."""

from dataclasses import dataclass
from typing import NamedTuple

from clausewright.arrays import Shape
from clausewright.views.graph import Map, Plane

from .expressions import Body
from .sheets import Sheet, Sheets
from .stages import Stage, assign_stages
from .tables import Integer

_MOST_LEVELS = 6  # in one loop, which holds a word in a register for each


class Comparison(NamedTuple):
    """One loop along a row of a map. It gives a row of a plane for each level."""

    source: Map
    stage: Stage | None
    """None for a channel of the image."""
    sheet: Sheet
    places: list[int]
    levels: list[int]

    @property
    def difference(self) -> Integer:
        """A level less a value, in a type whose top bit is then its sign."""
        return Integer(4 if self.source.bounds[1] - self.source.bounds[0] < 2**31 - 1 else 8, signed=False)


@dataclass(frozen=True, eq=False)
class Views:
    bodies: list[Body]
    comparisons: list[Comparison]

    @staticmethod
    def of(sheets: Sheets, shape: Shape) -> "Views":
        planes: dict[tuple[Map, Sheet], list[tuple[int, int]]] = {}
        for sheet in sheets.all:
            for plane, place in sheet.places.items():
                if isinstance(plane, Plane):
                    assert plane.level is not None
                    low, high = plane.source.bounds
                    planes.setdefault((plane.source, sheet), []).append((place, min(max(plane.level, low), high + 1)))
        homes = assign_stages(sheets.graph, [source for source, _ in planes], shape)
        bodies = [Body(stage, sheets.graph, homes) for stage in sorted(set(homes.values()), key=lambda s: s.number)]
        for body in bodies:
            _schedule(body)
        comparisons = []
        for (source, sheet), pairs in planes.items():
            for start in range(0, len(pairs), _MOST_LEVELS):
                places, levels = map(list, zip(*pairs[start : start + _MOST_LEVELS], strict=True))
                comparisons.append(Comparison(source, homes.get(source), sheet, places, levels))
        return Views(bodies, comparisons)

    @property
    def stages(self) -> list[Stage]:
        return [body.stage for body in self.bodies]

    @property
    def duration(self) -> int:
        """In the image's rows."""
        return max(stage.delay + stage.block * (stage.height - 1) + 1 for stage in self.stages)

    def after(self, stage: Stage | None) -> list[Comparison]:
        return [each for each in self.comparisons if each.stage is stage]


def _schedule(body: Body) -> None:
    """Makes a stage wait for the rows that it reads, and their stages pad them and keep them for long enough."""
    stage, reads = body.stage, [(place, row.stage) for place, row in body.loads.items() if row.stage]
    stage.delay = max((source.delay + source.block * max(0, place.down) for place, source in reads), default=0)
    for place, source in reads:
        source.rows_needed = max(source.rows_needed, (stage.delay - source.delay) // source.block - place.down + 1)
        last = (stage.width - 1) * (stage.block // source.block) + place.right
        if (beyond := max(-place.right, last - (source.width - 1))) > 0:
            source.margin = max(source.margin, beyond)
            source.padded.add(place.source)
