"""A model while it is being compressed: banks of clauses that are easy to edit, with floating-point weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clausewright import Clauses, Geometry, Specialist
from clausewright.arrays import Bits, Bytes, Floats, Images, Integers
from clausewright.inference import Matcher, slice_views
from clausewright.simd import LINE
from clausewright.specialist import decode_literals
from clausewright.views import (
    StreamingView,
    View,
)
from clausewright.views.operations import mirrored

NO_LITERAL = -1


Planes = tuple[int, ...]
"""Some of a view's planes, in rising order."""


@dataclass(frozen=True, eq=False)
class Bank:
    """One specialist's clauses, as rows of arrays. A bank may be empty."""

    name: str
    view: View
    geometry: Geometry
    settings: dict[str, Any]
    literals: Integers
    """A row holds a clause's literals, and then `NO_LITERAL`."""
    boxes: Integers
    weights: NDArray[Any]
    """(clauses, classes)."""
    variances: Floats
    """The variance of each clause's output, when it was last measured."""

    @staticmethod
    def of(specialist: Specialist, classes: int) -> "Bank":
        """Makes a bank whose integer weights include the specialist's multiplier."""
        clauses, weights = specialist.clauses, specialist.class_weights(classes)
        filled = np.arange(max(1, clauses.lengths.max())) < clauses.lengths[:, None]
        literals = np.full(filled.shape, NO_LITERAL, np.int32)
        literals[filled] = clauses.literals
        rows = literals, clauses.boxes.astype(np.int16), weights, np.ones(len(clauses), np.float32)
        return Bank(specialist.name, specialist.view, clauses.geometry, specialist.settings, *rows)

    @staticmethod
    def empty(view: View, geometry: Geometry, classes: int, width: int) -> "Bank":
        rows = np.zeros((0, width), np.int32), np.zeros((0, 4), np.int16), np.zeros((0, classes), np.float32)
        return Bank(view.name, view, geometry, {}, *rows, np.zeros(0, np.float32))

    def rows(self) -> dict[str, Any]:
        """The arrays that have a row for each clause."""
        return {name: getattr(self, name) for name in ("literals", "boxes", "weights", "variances")}

    def with_rows(self, rows: dict[str, Any]) -> Self:
        return replace(self, **rows)

    def blank(self, count: int) -> Self:
        """Returns a bank of `count` clauses with empty boxes and zero weights."""
        return self.with_rows({name: np.zeros((count, *a.shape[1:]), a.dtype) for name, a in self.rows().items()})

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, chosen: slice | Integers | Bits) -> Self:
        return self.with_rows({name: array[chosen] for name, array in self.rows().items()})

    @property
    def lengths(self) -> Integers:
        return (self.literals != NO_LITERAL).sum(1)

    @property
    def whole_box(self) -> Integers:
        return np.array([0, self.geometry.patch_rows, 0, self.geometry.patch_columns], np.int16)

    def unboxed(self) -> Self:
        """Returns the clauses free to match anywhere."""
        return replace(self, boxes=np.tile(self.whole_box, (len(self), 1)))

    def with_width(self, width: int) -> Self:
        """Pads or cuts the rows of literals to `width`, which is no less than the longest clause."""
        spare = ((0, 0), (0, max(0, width - self.literals.shape[1])))
        return replace(self, literals=np.pad(self.literals[:, :width], spare, constant_values=NO_LITERAL))

    def joined(self, other: Self) -> Self:
        width = max(self.literals.shape[1], other.literals.shape[1])
        first, second = self.with_width(width).rows(), other.with_width(width).rows()
        return self.with_rows({name: np.concatenate([first[name], second[name]]) for name in first})

    def clauses(self) -> Clauses:
        starts = np.concatenate([[0], self.lengths.cumsum()])
        return Clauses(self.geometry, starts, self.literals[self.literals != NO_LITERAL], self.boxes)

    def frozen(self) -> Specialist:
        return Specialist(self.name, self.view, self.clauses(), self.weights, settings=self.settings)


Banks = Sequence[Bank]
"""The banks of a whole model. Its clauses are numbered bank after bank."""


@dataclass(frozen=True, eq=False)
class CompressionState:
    """Banks whose weights are logits, and what the last epoch of refitting showed."""

    banks: list[Bank]
    centre: Integers
    """Each class's mean sum. It stands for the bias, and does not change when a clause is added or removed."""
    error: float = 1.0
    """The mean squared distance of the probabilities from the answers."""
    unit: float = 0.0
    """The quantisation step of the weights, once quantisation has begun."""


def clause_count(banks: Banks) -> int:
    return sum(map(len, banks))


def all_weights(banks: Banks) -> NDArray[Any]:
    return np.concatenate([bank.weights for bank in banks])


def all_variances(banks: Banks) -> Floats:
    return np.concatenate([bank.variances for bank in banks])


def by_bank(banks: Banks, rows: NDArray[Any]) -> list[NDArray[Any]]:
    """Splits an array that has a row for each clause."""
    return np.split(rows, np.cumsum([len(bank) for bank in banks[:-1]], dtype=np.int64))


def with_weights(banks: Banks, weights: NDArray[Any]) -> list[Bank]:
    return [replace(bank, weights=own) for bank, own in zip(banks, by_bank(banks, weights), strict=True)]


def encode_views(banks: Banks, images: Images) -> list[Bytes]:
    """Returns each bank's bit-sliced planes, for a batch of 512 images."""
    views = list(dict.fromkeys(bank.view for bank in banks))
    sliced = slice_views(views, images)
    return [sliced[views.index(bank.view)] for bank in banks]


class BankMatcher:
    def __init__(self, banks: Banks) -> None:
        self._matchers = [Matcher(bank.clauses()) if len(bank) else None for bank in banks]

    def fired(self, sliced: Sequence[Bytes]) -> Bytes:
        """(clauses, 64), with a bit for each image of a batch from `see`."""
        pairs = zip(self._matchers, sliced, strict=True)
        outputs = [matcher.fired(planes) for matcher, planes in pairs if matcher]
        return np.concatenate([np.empty((0, LINE), np.uint8), *outputs])


def with_twins(banks: Banks) -> list[Bank]:
    """Gives each clause a twin that looks for its mirror image. Every view must be a streaming one.

    The twins' sums on an image are the clauses' own sums on the mirrored image. Adding the two cancels much of the
    noise in each, like test-time augmentation, and needs no more training.
    """
    names, twins = {bank.name for bank in banks}, []
    for bank in banks:
        name = f"{bank.name}-mirrored"
        while name in names:
            name += "-again"
        names.add(name)
        twins.append(replace(_twin(bank), name=name))
    return [*banks, *twins]


def _twin(bank: Bank) -> Bank:
    geometry, view = bank.geometry, bank.view
    assert isinstance(view, StreamingView)
    column = decode_literals(geometry, bank.literals).column
    moved = bank.literals + 2 * geometry.planes * (geometry.window_width - 1 - 2 * column)
    boxes = bank.boxes.copy()
    boxes[:, 2:] = geometry.patch_columns - bank.boxes[:, :1:-1]
    return replace(
        bank,
        view=StreamingView(view.name, mirrored(view.operations)),
        literals=np.where(bank.literals == NO_LITERAL, NO_LITERAL, moved),
        boxes=boxes,
    )
