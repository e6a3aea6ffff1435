"""What a specialist's clauses look at, and when."""

from collections.abc import Callable

import numpy as np

from clausewright import Clauses
from clausewright.arrays import Integers
from clausewright.clauses import decode_literals

from .circuit import BIT, Circuit, Kind, Tap, Wire
from .raster import Lanes, Raster

EARLIEST_TIME = 2  # after a pause, the flags of a box need so many ticks to follow the counter


class Window:
    """The bits that the `chosen` clauses use of each patch, and a flag for each of their boxes' rows and columns.

    A patch is due with its bottom right corner. Planes and taps that no clause uses are never built.
    """

    def __init__(self, clauses: Clauses, chosen: Integers, raster: Raster, plane: Callable[[int], Lanes]) -> None:
        self._clauses, self._chosen, self._raster = clauses, chosen, raster
        geometry = clauses.geometry
        self._top, self._left = int(geometry.window_height) - 1, int(geometry.window_width) - 1
        used = np.repeat(np.isin(np.arange(len(clauses)), chosen), clauses.lengths)
        self._features = np.unique(clauses.literals[used].astype(np.int64) >> 1)
        rows, columns, planes, _ = (each.tolist() for each in decode_literals(geometry, 2 * self._features))
        built = {number: plane(number) for number in sorted(set(planes))}
        self._wires = [
            [
                raster.value(built[number], row - self._top, lane + column - self._left)
                for row, column, number in zip(rows, columns, planes, strict=True)
            ]
            for lane in range(raster.lanes)
        ]
        boxes = clauses.boxes[chosen].astype(np.int64)
        self._rows, self._row_of = np.unique(boxes[:, :2] + self._top, axis=0, return_inverse=True)
        self._columns, self._column_of = np.unique(boxes[:, 2:] + self._left, axis=0, return_inverse=True)
        self.time = max([EARLIEST_TIME, *(wire.time for wires in self._wires for wire in wires)])
        """The soonest that a patch's bits are all there."""

    @property
    def lanes(self) -> int:
        return self._raster.lanes

    @property
    def lengths(self) -> Integers:
        return self._clauses.lengths[self._chosen]

    @property
    def first_tick(self) -> int:
        return self._raster.tick(self._top, self._left // self.lanes)

    @property
    def last_tick(self) -> int:
        return self._raster.tick(self._raster.height - 1, self._raster.beats - 1)

    def taps(self, circuit: Circuit, time: int) -> list[list[Tap]]:
        """The window of each lane, `time` after its patch is due."""
        raster = self._raster

        def between(flag: Callable[..., Wire], first: int, stop: int, end: int) -> Wire:
            sides = [flag(circuit, range(start, end), time - 1) for start in (first, stop)]
            return circuit.add(Kind.BETWEEN, sides, (), BIT)

        rows = [between(raster.in_rows, top, bottom, raster.height) for top, bottom in self._rows.tolist()]
        windows = []
        for lane, wires in enumerate(self._wires):
            spans = ((raster.beats_from(left), raster.beats_from(right)) for left, right in self._columns - lane)
            columns = [between(raster.in_beats, int(first), int(stop), raster.beats) for first, stop in spans]
            windows.append([wire.at(time) for wire in (*wires, *rows, *columns)])
        return windows

    def conditions(self) -> list[set[int]]:
        """What each clause asks of a lane's taps, as codes of the form 2 · tap + negated."""
        literals, starts = self._clauses.literals.astype(np.int64), self._clauses.starts.tolist()
        codes = (2 * np.searchsorted(self._features, literals >> 1) + (literals & 1)).tolist()
        rows = 2 * (len(self._features) + self._row_of.ravel())
        columns = 2 * (len(self._features) + len(self._rows) + self._column_of.ravel())
        return [
            {row, column, *codes[starts[clause] : starts[clause + 1]]}
            for clause, row, column in zip(self._chosen.tolist(), rows.tolist(), columns.tolist(), strict=True)
        ]
