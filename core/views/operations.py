"""The integer operations of a streaming view, as data, and their meaning on a CPU.

Hardware interprets the same declarations, so a view made of them is exact everywhere.
"""

import msgspec
import numpy as np

from ..arrays import Maps, Planes, Shape
from ..errors import require

Bounds = tuple[int, int]
"""The least and the greatest value that a map can hold."""

PIXEL_BOUNDS: Bounds = (0, 255)
MAX_TAPS = 63
MAX_LEVELS = 256


class Operation(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="op", tag=str.lower):
    """One step of a view."""


class Stencil(Operation, frozen=True):
    """A separable filter on each channel, plus `centre` times the pixel itself.

    `vertical` and `horizontal` are centred on the pixel; past the border, the border pixel repeats.
    """

    vertical: tuple[int, ...]
    horizontal: tuple[int, ...]
    centre: int = 0

    def __post_init__(self) -> None:
        for taps in (self.vertical, self.horizontal):
            require(
                len(taps) % 2 == 1 and len(taps) <= MAX_TAPS and any(taps),
                f"a stencil has the taps {list(taps)}; use an odd number up to {MAX_TAPS}, not all zero",
            )
        _check_size("tap", (*self.vertical, *self.horizontal, self.centre))

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def output_bounds(self, bounds: Bounds) -> Bounds:
        kernel = [row * column for row in self.vertical for column in self.horizontal]
        kernel[len(kernel) // 2] += self.centre
        products = [sorted(tap * value for value in bounds) for tap in kernel]
        return sum(low for low, _ in products), sum(high for _, high in products)

    def reach(self, bounds: Bounds) -> int:
        """A bound on the size of every partial sum."""
        gain = sum(map(abs, self.vertical)) * sum(map(abs, self.horizontal)) + abs(self.centre)
        return gain * max(map(abs, bounds))

    def apply(self, maps: Maps) -> Maps:
        from .filters import separable_filter  # Numba is slow to import, and a declaration does not need it

        return separable_filter(maps, self.vertical, self.horizontal, self.centre)


class Compare(Operation, frozen=True):
    """One bit for each channel and level: value ≥ level. Plane = channel · levels + level."""

    levels: tuple[int, ...]

    def __post_init__(self) -> None:
        require(
            1 <= len(self.levels) <= MAX_LEVELS,
            f"a comparison has {len(self.levels)} levels; use 1 to {MAX_LEVELS}",
        )
        _check_size("level", self.levels)

    def output_shape(self, shape: Shape) -> Shape:
        height, width, channels = shape
        return height, width, channels * len(self.levels)

    def apply(self, maps: Maps) -> Planes:
        count, channels, height, width = maps.shape
        planes = np.empty((count, channels, len(self.levels), height, width), np.bool_)
        for index, level in enumerate(self.levels):
            np.greater_equal(maps, level, out=planes[:, :, index])
        return planes.reshape(count, channels * len(self.levels), height, width)


def _check_size(what: str, values: tuple[int, ...]) -> None:
    largest = max(values, key=abs)
    require(abs(largest) < 2**31, f"{what} {largest} does not fit 32 bits; use a smaller one")
