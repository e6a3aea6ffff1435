"""When each position of a map passes through the datapath."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..circuit.nodes import BIT, Circuit, Kind, Node, Wire
from ..ports import InputStream

Lanes = Sequence[Wire]
"""A map's values in one beat, from the left."""


@dataclass(frozen=True)
class Raster:
    """The positions of a map whose values each stand for `block` × `block` pixels of `source`.

    A value is due on the tick that brings the last of its pixels. So a pooled map has values only in some rows
    of ticks, and either fewer of them in a beat or a beat only on some ticks.
    """

    source: InputStream
    block: int = 1

    @property
    def height(self) -> int:
        return self.source.shape[0] // self.block

    @property
    def width(self) -> int:
        return self.source.shape[1] // self.block

    @property
    def lanes(self) -> int:
        return max(1, self.source.width // self.block)

    @property
    def beats(self) -> int:
        """In a row."""
        return self.width // self.lanes

    @property
    def beat_ticks(self) -> int:
        return max(1, self.block // self.source.width)

    @property
    def line_ticks(self) -> int:
        """Of a row of the source."""
        return self.source.shape[1] // self.source.width

    def tick(self, row: int, beat: int) -> int:
        return ((row + 1) * self.block - 1) * self.line_ticks + (beat + 1) * self.beat_ticks - 1

    def value(self, lanes: Lanes, down: int, column: int) -> Wire:
        """The value `down` rows below a beat, and `column` to the right of its first. It ignores the borders."""
        beats, lane = divmod(column, self.lanes)
        return lanes[lane].later(self.tick(down, beats) - self.tick(0, 0))

    def beats_from(self, column: int) -> int:
        """The first beat that starts at `column` or after it."""
        return min(max(0, -(-column // self.lanes)), self.beats)

    def in_rows(self, circuit: Circuit, rows: Iterable[int], time: int) -> Wire:
        lines = (self.tick(row, 0) // self.line_ticks for row in rows)
        return Wire(circuit.number(Node(Kind.ROWS, (), (time, *lines), BIT)), time)

    def in_beats(self, circuit: Circuit, beats: Iterable[int], time: int) -> Wire:
        places = sorted((self.tick(0, beat) + time) % self.line_ticks for beat in beats)
        return Wire(circuit.number(Node(Kind.COLUMNS, (), tuple(places), BIT)), time)
