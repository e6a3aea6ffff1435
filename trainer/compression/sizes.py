"""Accuracy against size, as a table and a plot."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from clausewright import ClausewrightError, Composite
from clausewright.errors import naming, require
from clausewright.limits import MAX_CLAUSES, MAX_SPECIALISTS

from ..curve_files import CurvePaths, accuracy_figure, curve_paths, write_curve_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SizePoint(msgspec.Struct, frozen=True):
    """The integer model that compression had at one size."""

    clauses: int
    literals: int
    train_accuracy: float
    test_accuracy: float | None

    @property
    def is_possible(self) -> bool:
        """One from a file may not be."""
        scores = self.train_accuracy, self.test_accuracy or 0
        return 0 < self.clauses <= MAX_CLAUSES * MAX_SPECIALISTS and all(0 <= score <= 1 for score in scores)


def size_paths(output: Path) -> CurvePaths:
    return curve_paths(output, "sizes")


def write_sizes(points: Sequence[SizePoint], output: Path) -> None:
    rows = [SizePoint.__struct_fields__, *map(msgspec.structs.astuple, points)]
    write_curve_files(output, "sizes", rows, _plot(points))


def read_sizes(model: Composite, path: Path) -> list[SizePoint]:
    """The size curve in `path`, which must pass through this model."""
    with naming(f"cannot use {path} as the size curve"), path.open(newline="", encoding="utf-8") as file:
        try:
            rows = [{name: value or None for name, value in row.items()} for row in csv.DictReader(file)]
        except csv.Error as error:
            raise ClausewrightError(str(error)) from error
        points = msgspec.convert(rows, list[SizePoint], strict=False)
        clauses, literals = model.clause_count, model.literal_count
        require(
            all(point.is_possible for point in points),
            "it has a size or an accuracy that cannot be; give a file that `compress` wrote",
        )
        require(
            (clauses, literals) in [(point.clauses, point.literals) for point in points],
            f"no row has this model's {clauses:,} clauses and {literals:,} literals; give its own curve",
        )
    return points


def _plot(points: Sequence[SizePoint]) -> "Figure":
    from matplotlib.ticker import StrMethodFormatter

    figure, (axes,) = accuracy_figure()
    for field, label in (("train_accuracy", "Training images"), ("test_accuracy", "Test images")):
        if getattr(points[0], field) is not None:
            axes.plot([p.clauses for p in points], [getattr(p, field) for p in points], marker=".", label=label)
    axes.set(xscale="log", xlabel="Clauses", ylabel="Accuracy")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(frameon=False)
    return figure
