"""Accuracy against size, as a table and a plot."""

import csv
from collections.abc import Sequence
from pathlib import Path

import msgspec

from clausewright.atomic import atomic_files

from ..curves import curve_paths


class SizePoint(msgspec.Struct, frozen=True):
    """The integer model that compression had at one size."""

    clauses: int
    literals: int
    train_accuracy: float
    test_accuracy: float | None


def size_paths(output: Path) -> tuple[Path, Path]:
    return curve_paths(output, "sizes")


def write_sizes(points: Sequence[SizePoint], output: Path) -> None:
    table, plot = size_paths(output)
    with atomic_files(output.parent) as staging:
        with (staging / table.name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([SizePoint.__struct_fields__, *map(msgspec.structs.astuple, points)])
        _write_plot(points, staging / plot.name)


def _write_plot(points: Sequence[SizePoint], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

    figure = Figure((7, 5), layout="constrained")
    axes = figure.subplots()
    for field, label in (("train_accuracy", "Training images"), ("test_accuracy", "Test images")):
        if getattr(points[0], field) is not None:
            axes.plot([p.clauses for p in points], [getattr(p, field) for p in points], marker=".", label=label)
    axes.set(xscale="log", xlabel="Clauses", ylabel="Accuracy")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3, which="both")
    axes.legend(frameon=False)
    figure.savefig(path, format="png")
