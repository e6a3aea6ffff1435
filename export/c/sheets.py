"""Where the bit planes lie. Only those that a clause reads are made, and once however many views have them."""

from dataclasses import dataclass, field

from clausewright import Composite, Specialist
from clausewright.arrays import Integers
from clausewright.views import HostView, StreamingView
from clausewright.views.declaration import trace
from clausewright.views.graph import Graph, Map, Plane

from .tables import WORD_BITS, Array, Integer, ceiling


@dataclass(eq=False)
class Sheet:
    """Planes of one size, by (plane, row, word). Bit x of a row is column x."""

    number: int
    height: int
    width: int
    fed: int | None
    """Which of the caller's host views it is; None if it is computed."""
    fed_bytes: int
    """That a pixel of the host view takes."""
    places: dict[Plane | int, int] = field(default_factory=dict)
    """The place of each plane: a comparison, or a bit of a host view's pixel."""

    @property
    def row_words(self) -> int:
        return ceiling(self.width, WORD_BITS)

    @property
    def plane_words(self) -> int:
        return self.height * self.row_words

    @property
    def array(self) -> Array:
        return Array(Integer.holding(0, 2 ** min(self.width, WORD_BITS) - 1), len(self.places) * self.plane_words)


class Sheets:
    def __init__(self, model: Composite) -> None:
        self.graph, self._host_views = Graph(model.image_shape[2]), list(model.host_views)
        views = dict.fromkeys(specialist.view for specialist in model.specialists)
        self._planes = {view: trace(view.operations, self.graph) for view in views if isinstance(view, StreamingView)}
        self._sheets: dict[HostView | int, Sheet] = {}

    @property
    def all(self) -> list[Sheet]:
        return list(self._sheets.values())

    def place(self, specialist: Specialist, used: Integers) -> tuple[Sheet, list[int]]:
        """Makes room for the `used` planes of its view, and says where they are."""
        view, (height, width, depth) = specialist.view, specialist.clauses.geometry.shape
        key: HostView | int
        if isinstance(view, StreamingView):
            planes: list[Plane | int] = [self._planes[view][plane] for plane in used]
            key, fed = self._planes[view][0].source.block, None
        else:
            assert isinstance(view, HostView)
            planes, key, fed = used.tolist(), view, self._host_views.index(view)
        sheet = self._sheets.setdefault(key, Sheet(len(self._sheets), height, width, fed, ceiling(depth, 8)))
        return sheet, [sheet.places.setdefault(plane, len(sheet.places)) for plane in planes]

    def densities(self, specialist: Specialist) -> list[float]:
        """A guess at how often each plane is set: the levels on a map are mostly its quantiles."""
        if not isinstance(specialist.view, StreamingView):
            return [0.5] * specialist.clauses.geometry.planes
        planes, levels = self._planes[specialist.view], dict[Map, list[int]]()
        for source, level in planes:
            levels.setdefault(source, []).append(level or 0)
        return [sum(other >= (level or 0) for other in levels[m]) / (len(levels[m]) + 1) for m, level in planes]
