"""A camera or a row of readings, as the tables and expressions that C needs to make an image of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clausewright.capture import Camera, Capture, Readings, dispatch
from clausewright.capture.camera import BitField
from clausewright.views.graph import Bounds, fits

from .tables import CArray, CInteger, CTable, linear


class Total(NamedTuple):
    """Fields that are added up along a block's row in one word, since none can carry into the next."""

    of: str
    fields: dict[int, BitField]
    """By their numbers in the colour matrix, the lowest bits first."""

    @property
    def mask(self) -> int:
        return sum(each.mask << each.shift for each in self.fields.values())


@dataclass(frozen=True, eq=False)
class CameraInput:
    kind: ClassVar = "camera"
    most_unrolled: ClassVar = 8

    camera: Camera
    tables: dict[str, CTable] = field(default_factory=dict)

    @property
    def layout(self) -> tuple[object, ...]:
        """What a caller must know of the input."""
        return self.camera.format, self.camera.input_shape

    @property
    def size(self) -> int:
        return self.camera.frame_height * self.held

    @property
    def held(self) -> int:
        """The bytes that a caller must hold at a time."""
        return self.camera.frame_width * self.camera.pixel_format.pixel_bytes

    @property
    def arrays(self) -> dict[str, CArray]:
        fields = self.camera.colour_matrix.fields
        most = max(each.mask for each in fields) * self.camera.area
        return {"block_sums": CArray(CInteger.holding(0, most), self.camera.width * len(fields))}

    def room(self, colour: BitField) -> int:
        """The bits that its sum along a block's row takes."""
        return (colour.mask * self.camera.across.block).bit_length()

    @property
    def totals(self) -> list[Total]:
        totals: list[Total] = []
        for number, colour in sorted(enumerate(self.camera.colour_matrix.fields), key=lambda pair: pair[1].shift):
            for total in totals:
                last = list(total.fields.values())[-1]
                if total.of == colour.of and last.shift + self.room(last) <= colour.shift:
                    total.fields[number] = colour
                    break
            else:
                totals.append(Total(colour.of, {number: colour}))
        return totals

    @property
    def channels(self) -> list[str]:
        """Before their shift, from the variables `field0`, `field1` and so on."""
        fields, weights, offsets, _ = self.camera.colour_matrix
        names, highs = [f"field{n}" for n in range(len(fields))], [each.mask * self.camera.area for each in fields]
        return [
            _exact_sum(
                list(zip(row, names, strict=True)), [(min(0, n), max(0, n)) for n in np.multiply(row, highs)], at
            )
            for row, at in zip(weights, offsets, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class ReadingsInput:
    kind: ClassVar = "readings"

    readings: Readings
    arrays: dict[str, CArray] = field(default_factory=dict)

    @property
    def layout(self) -> tuple[object, ...]:
        return self.readings.format, self.readings.features, self.readings.names

    @property
    def size(self) -> int:
        return self.readings.features * self.readings.dtype.itemsize

    @property
    def held(self) -> int:
        return self.size

    @property
    def sign(self) -> int:
        return 1 << 8 * self.readings.dtype.itemsize - 1

    @property
    def tables(self) -> dict[str, CTable]:
        """The levels are raised so that they compare as unsigned numbers."""
        levels = self.readings.levels
        return {
            "level_counts": CTable(list(map(len, levels))),
            "levels": CTable([level + self.sign for each in levels for level in each]),
        }


CaptureCode = CameraInput | ReadingsInput
_CODE: dict[type, Callable[[Any], CaptureCode]] = {Camera: CameraInput, Readings: ReadingsInput}


def capture_code(capture: Capture) -> CaptureCode:
    """Returns the C form of a capture. Its `kind` names its template."""
    return dispatch(_CODE, capture, "C")(capture)


def _exact_sum(terms: Sequence[tuple[int, str]], bounds: Sequence[Bounds], start: int) -> str:
    """A C expression for a sum whose terms and total fit 32 bits, although a partial sum may not."""
    lows, highs = zip((start, start), *bounds, strict=True)
    if fits([sum(min(low, 0) for low in lows), sum(max(high, 0) for high in highs)], 32):
        return linear(terms, start)
    return f"(int32_t)({linear([(1, f'(int64_t)({linear([term])})') for term in terms], start)})"
