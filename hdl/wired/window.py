"""What a specialist's clauses look at, and when."""

from collections.abc import Callable

import numpy as np

from clausewright import Clauses
from clausewright.arrays import Integers

from ..circuit.nodes import Circuit, Tap
from ..votes import chosen_literals
from .raster import Lanes, Raster

EARLIEST_TIME = 1  # after a pause, flags need a tick to follow the counter
STAGED_CLAUSES, MOST_STAGES = 256, 5

Term = set[int]
"""Bits that must all hold, as codes of the form 2 · tap + negated."""


class Window:
    """The bits of a view that the `chosen` clauses use, and the flags of their boxes. No other bit is built.

    A few clauses look at a whole patch at once. Many would need more wires than a chip has, so they are *staged*:
    each tests a patch's columns as they go by, and keeps a bit between them. All then read the same few bits.
    """

    def __init__(
        self, clauses: Clauses, chosen: Integers, raster: Raster, plane: Callable[[int], Lanes], may_stage: bool
    ) -> None:
        self._raster, geometry, lanes = raster, clauses.geometry, raster.lanes
        self._top = int(geometry.window_height) - 1
        self.lengths = clauses.lengths[chosen].astype(np.int64)
        self._starts = np.concatenate([[0], np.cumsum(self.lengths)])
        rows, columns, planes, self._negated = chosen_literals(clauses, chosen)

        # The patch in lane k starts k columns into a beat. A stage is a number of beats after that one.
        offsets = np.arange(lanes)[:, None]
        final = (offsets + int(geometry.window_width) - 1) // lanes
        staged = may_stage and len(chosen) >= STAGED_CLAUSES and final.max() < MOST_STAGES
        self._stage = (offsets + columns) // lanes if staged else np.broadcast_to(final, (lanes, len(columns)))
        self._first, self._last = (self._of_each_clause(end, final) for end in (np.minimum, np.maximum))

        sizes = self._top + 1, int(geometry.window_width) + 2 * lanes, int(geometry.planes)
        back = lanes * (self._stage + 1) - 1 - offsets - columns  # from the newest column
        places, bit_of = np.unique(np.ravel_multi_index((rows, back, planes), sizes), return_inverse=True)
        self._bit = bit_of.reshape(back.shape)
        built = {number: plane(number) for number in np.unique(planes).tolist()}
        self._wires = [
            raster.value(built[number], row - self._top, lanes - 1 - behind)
            for row, behind, number in np.transpose(np.unravel_index(places, sizes)).tolist()
        ]
        self.time = max([EARLIEST_TIME, *(wire.time for wire in self._wires)])
        """The soonest that a beat's bits are all there."""

        boxes = clauses.boxes[chosen].astype(np.int64)
        self._rows = boxes[:, :2] + self._top
        self._beats = np.maximum(0, -((offsets[..., None] - boxes[:, 2:]) // lanes))  # where its patches start
        spread = range(int(self._first.min()), int(self._last.max()) + 1)
        self._row_flags = _numbered(self._rows, self._top, raster.height, len(self._wires))
        beats = np.add.outer(np.unique(self._beats), spread)
        self._beat_flags = _numbered(beats, 0, raster.beats, len(self._wires) + len(self._row_flags))

    @property
    def stages(self) -> Integers:
        """Of each lane and clause."""
        return self._last - self._first + 1

    @property
    def first_tick(self) -> int:
        return self._raster.tick(self._top, 0)

    @property
    def last_tick(self) -> int:
        return self._raster.tick(self._raster.height - 1, self._raster.beats - 1)

    def taps(self, circuit: Circuit, time: int) -> list[Tap]:
        """`time` after a beat is due: the bits that terms test, and then four more. The first two of those are high
        on every beat that counts, and the last two on an image's first.
        """
        raster = self._raster
        rows = (raster.in_rows(circuit, range(row, raster.height), time) for row in self._row_flags)
        beats = (raster.in_beats(circuit, range(beat, raster.beats), time) for beat in self._beat_flags)
        pace = (
            raster.in_rows(circuit, range(self._top, raster.height), time),
            raster.in_beats(circuit, range(raster.beats), time),
            raster.in_rows(circuit, [self._top], time),
            raster.in_beats(circuit, [0], time),
        )
        return [wire.at(time) for wire in (*self._wires, *rows, *beats, *pace)]

    def chains(self, lane: int) -> list[list[Term]]:
        """For each clause, a term for each stage, from the last. There is none if the lane is outside its box."""
        codes, stages = (2 * self._bit[lane] + self._negated).tolist(), self._stage[lane].tolist()
        columns = (
            self._starts[:-1],
            self._starts[1:],
            self._first[lane],
            self._last[lane],
            self._rows,
            self._beats[lane],
        )
        chains = []
        for start, stop, first, last, rows, beats in zip(*(column.tolist() for column in columns), strict=True):
            terms = [Term() for _ in range(first, last + 1)]
            for code, stage in zip(codes[start:stop], stages[start:stop], strict=True):
                terms[last - stage].add(code)
            chains.append(self._boxed(terms, last, rows, beats) if beats[0] < beats[1] else [])
        return chains

    def _boxed(self, terms: list[Term], last: int, rows: list[int], beats: list[int]) -> list[Term]:
        """The box's left side is tested last, which also stops a chain that began before this row."""

        def roomiest() -> int:
            """A LUT has four inputs. A stage also reads the one before, and the last one a flag and its clear."""
            inputs = [len(term) + (k < len(terms) - 1) + 2 * (k == 0) for k, term in enumerate(terms)]
            return max(range(len(terms)), key=lambda k: (1 - max(inputs[k], 2)) % 3)

        if beats[0] + last:
            terms[0].add(self._beat_flags[beats[0] + last])
        if beats[1] + last < self._raster.beats:
            stage = roomiest()
            terms[stage].add(self._beat_flags[beats[1] + last - stage] + 1)
        for negated, row in enumerate(rows):
            if row in self._row_flags:
                terms[roomiest()].add(self._row_flags[row] + negated)
        return terms

    def _of_each_clause(self, end: np.ufunc, default: Integers) -> Integers:
        stages, some = np.repeat(default, len(self.lengths), axis=1), self.lengths > 0
        if some.any():
            stages[:, some] = end.reduceat(self._stage, self._starts[:-1][some], axis=1)
        return stages


def _numbered(positions: Integers, start: int, stop: int, first_tap: int) -> dict[int, int]:
    """The code of the flag "at or past it", for each position at which that can be either."""
    inside = np.unique(positions[(start < positions) & (positions < stop)]).tolist()
    return {position: 2 * tap for tap, position in enumerate(inside, first_tap)}
