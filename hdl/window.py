"""The window that slides over a view."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright import Clauses, Geometry
from clausewright.arrays import Integers
from clausewright.clauses import decode_literals

from .line_delay import line_delay
from .pipeline import advance, concatenate, transfer


@dataclass(frozen=True)
class WindowLayout:
    """A window's bits, for newest pixel (Y, X): Y ≥ each row, X ≥ each column, then (row, column, plane)."""

    geometry: Geometry

    @property
    def position_bits(self) -> int:
        return self.geometry.height + self.geometry.width

    @property
    def width(self) -> int:
        return self.position_bits + self.geometry.pixel_features

    def split(self, window: Value) -> tuple[Value, Value, Value]:
        """The row's thermometer code, the column's, and the pixels."""
        height = self.geometry.height
        return window[:height], window[height : self.position_bits], window[self.position_bits :]

    def conditions(self, clauses: Clauses, chosen: list[int]) -> list[set[int]]:
        """What each chosen clause asks of the window, as codes of the form 2 · bit + negated.

        A specialist with a smaller window uses the corner that holds the newest pixel.
        """
        own, shared = clauses.geometry, self.geometry
        row, column, plane, negated = decode_literals(own, clauses.literals.astype(int))
        row += shared.window_height - own.window_height
        column += shared.window_width - own.window_width
        bits = self.position_bits + (row * shared.window_width + column) * shared.planes + plane
        codes, starts = 2 * bits + negated, clauses.starts.tolist()
        conditions = []
        for clause, (top, bottom, left, right) in zip(chosen, clauses.boxes[chosen].tolist(), strict=True):
            rows = _within(top, bottom, own.window_height, own.height, 0)
            columns = _within(left, right, own.window_width, own.width, own.height)
            conditions.append({*rows, *columns, *codes[starts[clause] : starts[clause + 1]].tolist()})
        return conditions


def _within(first: int, stop: int, window: int, size: int, offset: int) -> list[int]:
    """The codes for `first` ≤ patch < `stop` on the axis whose thermometer starts at bit `offset`."""
    first, stop = first + window - 1, stop + window - 1
    return [2 * (offset + first)] * (first > 0) + [2 * (offset + stop) + 1] * (stop < size)


class SlidingWindow(wiring.Component):
    """Takes a view's pixels in raster order, and gives for each the window that ends on it."""

    def __init__(self, layout: WindowLayout) -> None:
        self.layout = layout
        super().__init__({"i": In(stream.Signature(layout.geometry.planes)), "o": Out(stream.Signature(layout.width))})

    def departures(self, arrivals: Integers) -> Integers:
        return arrivals + 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, i, o = self.layout.geometry, self.i, self.o
        planes, row_bits = geometry.planes, geometry.window_width * geometry.planes
        # After a reset the position is an image's last, so the next pixel is a first.
        window = Signal(self.layout.width, init=(1 << self.layout.position_bits) - 1)
        y, x, pixels = self.layout.split(window)
        rows = [pixels[start : start + row_bits] for start in range(0, len(pixels), row_bits)]
        m.d.comb += [i.ready.eq(advance(m, o)), o.payload.eq(window)]
        take = transfer(m, "take", i)

        # What leaves a row on the left enters the row above on the right, once the rest of the line is past.
        entering = i.payload
        if len(rows) > 1:
            leaving = concatenate([row[:planes] for row in rows[1:]])
            gap = geometry.width - geometry.window_width
            entering = Cat(line_delay(m, "lines", leaving, take, gap), i.payload)
        shifted = [Cat(row[planes:], entering.word_select(index, planes)) for index, row in enumerate(rows)]

        with m.If(i.ready):
            m.d.sync += o.valid.eq(i.valid)
        with m.If(take):
            m.d.sync += window.eq(Cat(Mux(x[-1], _step(y), y), _step(x), concatenate(shifted)))
        return m


def _step(thermometer: Value) -> Value:
    """The next position, or the first after the last."""
    return Mux(thermometer[-1], Const(1, len(thermometer)), Cat(1, thermometer[:-1]))
