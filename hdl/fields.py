"""Where the numbers lie in a beat."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from amaranth import Module, Shape, Signal, Value

from clausewright.views.graph import Bounds

from .pipeline import concatenate


class Field(NamedTuple):
    """A number in a payload."""

    offset: int
    shape: Shape

    def of(self, payload: Value) -> Value:
        bits = payload[self.offset : self.offset + self.shape.width]
        return bits.as_signed() if self.shape.signed else bits

    def moved(self, distance: int) -> "Field":
        return Field(self.offset + distance, self.shape)


def holding(bounds: Bounds) -> Shape:
    return Shape.cast(range(bounds[0], max(bounds[1], 1) + 1))


def total_width(shapes: Iterable[Shape]) -> int:
    return sum(shape.width for shape in shapes)


def side_by_side(shapes: Sequence[Shape]) -> list[Field]:
    """The first is in the lowest bits."""
    return list(map(Field, accumulate((shape.width for shape in shapes), initial=0), shapes))


def packed(m: Module, values: Sequence[Value], shapes: Sequence[Shape]) -> Value:
    """The payload whose fields `side_by_side(shapes)` hold `values`."""
    fitted = [Signal(shape, name="") for shape in shapes]
    m.d.comb += [field.eq(value) for field, value in zip(fitted, values, strict=True)]
    return concatenate(fitted)
