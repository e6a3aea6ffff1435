"""The table and the plot in which a curve of accuracy is kept beside its model."""

import csv
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clausewright.atomic import atomic_files

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class CurvePaths(NamedTuple):
    table: Path
    plot: Path


def curve_paths(output: Path, kind: str) -> CurvePaths:
    stem = output.name.removesuffix(".safetensors")
    return CurvePaths(output.with_name(f"{stem}.{kind}.csv"), output.with_name(f"{stem}.{kind}.png"))


def accuracy_figure(panels: int = 1) -> tuple["Figure", list["Axes"]]:
    """Empty panels side by side, which share an axis of percentages."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure((3 + 4 * panels, 5), layout="constrained")
    for axes in figure.subplots(1, panels, sharey=True, squeeze=False)[0]:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3, which="both")
    return figure, figure.axes


def write_curve_files(output: Path, kind: str, rows: Iterable[Iterable[object]], figure: "Figure") -> CurvePaths:
    """Both appear together, beside the model's file `output`."""
    paths = curve_paths(output, kind)
    with atomic_files(output.parent) as staging:
        with (staging / paths.table.name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # from a user's name in a legend
            figure.savefig(staging / paths.plot.name, format="png")
    return paths
