"""Frozen clauses: each is a short list of pixel literals and a box of allowed positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Bits, Integers
from .errors import require
from .geometry import Geometry
from .limits import MAX_CLAUSES


class PixelLiterals(NamedTuple):
    """Where in the window each literal looks, and whether it wants a 0 there."""

    row: Integers
    column: Integers
    plane: Integers
    negated: Bits


def decode_literals(geometry: Geometry, literals: Integers) -> PixelLiterals:
    """Unpacks codes of the form 2 · ((row · window width + column) · planes + plane) + negated."""
    pixel, plane = np.divmod(literals >> 1, geometry.planes)
    row, column = np.divmod(pixel, geometry.window_width)
    return PixelLiterals(row, column, plane, literals & 1 == 1)


@dataclass(frozen=True, eq=False)
class Clauses:
    """Clause `j` fires if `literals[starts[j]:starts[j + 1]]` all hold on some patch in `boxes[j]`.

    A box is (top, bottom, left, right): it allows the patches with top ≤ y < bottom and left ≤ x < right.
    A clause that never fires, such as one with no literal at all, has an empty box.
    """

    geometry: Geometry
    starts: Integers
    literals: Integers
    boxes: Integers

    def __post_init__(self) -> None:
        # The kernels index with these arrays unchecked.
        starts, literals, boxes, geometry = self.starts, self.literals, self.boxes, self.geometry
        require(
            all(array.dtype.kind == "i" for array in (starts, literals, boxes))
            and starts.ndim == literals.ndim == 1
            and boxes.shape == (len(starts) - 1, 4),
            "clauses need signed integer arrays: one start more than there are boxes, and four numbers a box",
        )
        require(1 <= len(self) <= MAX_CLAUSES, f"{len(self):,} clauses; a specialist has 1 to {MAX_CLAUSES:,}")
        require(
            starts[0] == 0 and starts[-1] == len(literals) and (starts[:-1] <= starts[1:]).all(),
            "the clauses' starts must rise from 0 to the number of literals",
        )
        require(
            literals.min(initial=0) >= 0 and literals.max(initial=0) < 2 * geometry.pixel_features,
            "a clause has a literal outside its window",
        )
        whole = np.array([0, geometry.patch_rows, 0, geometry.patch_columns])
        require(((boxes >= 0) & (boxes <= whole[[1, 1, 3, 3]])).all(), "a clause's box is outside its view")
        require(
            not ((self.lengths == 0) & (boxes == whole).all(1)).any(),
            "a clause with no literal never fires; give it an empty box",
        )

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def lengths(self) -> Integers:
        """The number of pixel literals in each clause."""
        return np.diff(self.starts)

    @property
    def live(self) -> Bits:
        """Which clauses have a box that is not empty."""
        top, bottom, left, right = self.boxes.T
        return (top < bottom) & (left < right)

    @classmethod
    def from_include(cls, geometry: Geometry, include: ArrayLike) -> Self:
        """From masks shaped (clauses, literals), in the order that `Geometry` describes."""
        masks = np.asarray(include, np.bool_)
        require(
            masks.ndim == 2 and masks.shape[1] == geometry.literals,
            f"include masks have shape {masks.shape}; this window needs (clauses, {geometry.literals})",
        )
        halves = masks.reshape(len(masks), 2, geometry.features)
        rows, columns, pixels = np.split(halves, [geometry.patch_rows - 1, geometry.position_features], axis=2)
        boxes = np.concatenate([_allowed_range(rows), _allowed_range(columns)], axis=1)
        boxes[~masks.any(1)] = 0
        interleaved = np.stack([pixels[:, 0], pixels[:, 1]], axis=2)
        clause, literals = np.divmod(np.flatnonzero(interleaved), 2 * geometry.pixel_features)
        starts = np.searchsorted(clause, np.arange(len(masks) + 1))
        return cls(geometry, starts, literals.astype(np.int32), boxes)

    def include(self, part: slice = slice(None)) -> Bits:
        """Masks that `from_include` turns into equivalent clauses. One that never fires includes nothing."""
        geometry = self.geometry
        first, last, _ = part.indices(len(self))
        masks = np.zeros((last - first, 2, geometry.features), np.bool_)
        literals = self.literals[self.starts[first] : self.starts[last]]
        clause = np.repeat(np.arange(len(masks)), np.diff(self.starts[first : last + 1]))
        masks[clause, literals & 1, geometry.position_features + (literals >> 1)] = True
        top, bottom, left, right = self.boxes[part].T[:, :, None]
        y, x = np.arange(1, geometry.patch_rows), np.arange(1, geometry.patch_columns)
        masks[:, 0, : geometry.position_features] = np.concatenate([y == top, x == left], axis=1)
        masks[:, 1, : geometry.position_features] = np.concatenate([y == bottom, x == right], axis=1)
        masks[~self.live[part]] = False
        return masks.reshape(len(masks), geometry.literals)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].geometry,
            np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)])),
            np.concatenate([part.literals for part in parts]),
            np.concatenate([part.boxes for part in parts]),
        )


def _allowed_range(position_literals: Bits) -> Integers:
    """(clauses, 2, thresholds) of `p > t` and `p ≤ t`, to the first allowed p and one past the last."""
    size = position_literals.shape[2] + 1
    above = np.arange(1, size, dtype=np.int16)
    first = np.where(position_literals[:, 0], above, 0).max(1, initial=0)
    stop = np.where(position_literals[:, 1], above, size).min(1, initial=size)
    return np.stack([first, stop], axis=1)
