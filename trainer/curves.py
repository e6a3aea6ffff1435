"""Writes learning curves and curves of accuracy against size, each as a table and a plot beside the model."""

import csv
import itertools
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from clausewright import ClausewrightError, Composite
from clausewright.errors import naming, require
from clausewright.files import atomic_files
from clausewright.limits import MAX_CLAUSES, MAX_SPECIALISTS

from .job import EpochReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = "specialist", "epoch", "seconds", "train_accuracy", "test_accuracy"
_FORMULA_STARTS = ("=", "+", "-", "@")


class CurvePaths(NamedTuple):
    table: Path
    plot: Path


def curve_paths(output: Path, kind: str) -> CurvePaths:
    stem = output.name.removesuffix(".safetensors")
    return CurvePaths(output.with_name(f"{stem}.{kind}.csv"), output.with_name(f"{stem}.{kind}.png"))


def accuracy_figure(panels: int = 1) -> tuple["Figure", list["Axes"]]:
    """Returns empty panels side by side, which share an axis of percentages."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure((3 + 4 * panels, 5), layout="constrained")
    for axes in figure.subplots(1, panels, sharey=True, squeeze=False)[0]:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3, which="both")
    return figure, figure.axes


def write_curve_files(output: Path, kind: str, rows: Iterable[Iterable[object]], figure: "Figure") -> CurvePaths:
    """Writes both files atomically, beside the model's file `output`."""
    paths = curve_paths(output, kind)
    with atomic_files(output.parent) as staging:
        with (staging / paths.table.name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # from a user's name in a legend
            figure.savefig(staging / paths.plot.name, format="png")
    return paths


def write_curves(curve: Sequence[EpochReport], output: Path) -> None:
    measured = [report for report in curve if report.train_accuracy is not None]
    write_curve_files(output, "curves", [_COLUMNS, *map(_row, curve)], _plot_curves(measured))


def _row(report: EpochReport) -> tuple[object, ...]:
    # The apostrophe stops a spreadsheet from running a name as a formula.
    name = "'" * report.specialist.lstrip().startswith(_FORMULA_STARTS) + report.specialist
    return name, report.epoch, f"{report.seconds:.4g}", report.train_accuracy, report.held_out_accuracy


def _plot_curves(curve: Sequence[EpochReport]) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    panels = {"train_accuracy": "Training images"}
    if any(report.held_out_accuracy is not None for report in curve):
        panels["held_out_accuracy"] = "Test images"
    figure, all_axes = accuracy_figure(len(panels))
    groups = {name: list(group) for name, group in itertools.groupby(curve, lambda report: report.specialist)}
    for axes, (field, title) in zip(all_axes, panels.items(), strict=True):
        for index, reports in enumerate(groups.values()):
            axes.plot(
                [report.epoch for report in reports],
                [getattr(report, field) for report in reports],
                color=f"C{index % 10}",
                linestyle=("-", "--", ":")[index // 10 % 3],
                marker="." if len(reports) <= 30 else "",
            )
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    all_axes[0].set_ylabel("Accuracy")
    legend = figure.legend(all_axes[0].lines, list(groups), loc="outside right upper", fontsize="small", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


class SizePoint(msgspec.Struct, frozen=True):
    """The size and accuracy of the integer model at one point of a compression."""

    clauses: int
    literals: int
    train_accuracy: float
    test_accuracy: float | None

    @property
    def is_possible(self) -> bool:
        """Whether its figures are in range, which those from a file may not be."""
        scores = self.train_accuracy, self.test_accuracy or 0
        return 0 < self.clauses <= MAX_CLAUSES * MAX_SPECIALISTS and all(0 <= score <= 1 for score in scores)


def size_paths(output: Path) -> CurvePaths:
    return curve_paths(output, "sizes")


def write_sizes(points: Sequence[SizePoint], output: Path) -> None:
    rows = [SizePoint.__struct_fields__, *map(msgspec.structs.astuple, points)]
    write_curve_files(output, "sizes", rows, _plot_sizes(points))


def read_sizes(model: Composite, path: Path) -> list[SizePoint]:
    """Reads the size curve in `path`, which must pass through this model."""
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


def _plot_sizes(points: Sequence[SizePoint]) -> "Figure":
    from matplotlib.ticker import StrMethodFormatter

    figure, (axes,) = accuracy_figure()
    for field, label in (("train_accuracy", "Training images"), ("test_accuracy", "Test images")):
        if getattr(points[0], field) is not None:
            axes.plot([p.clauses for p in points], [getattr(p, field) for p in points], marker=".", label=label)
    axes.set(xscale="log", xlabel="Clauses", ylabel="Accuracy")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(frameon=False)
    return figure
