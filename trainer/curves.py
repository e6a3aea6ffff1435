"""Learning curves, as a table and a plot."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .curve_files import accuracy_figure, write_curve_files
from .job import EpochReport

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = "specialist", "epoch", "seconds", "train_accuracy", "test_accuracy"
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_curves(curve: Sequence[EpochReport], output: Path) -> None:
    measured = [report for report in curve if report.train_accuracy is not None]
    write_curve_files(output, "curves", [_COLUMNS, *map(_row, curve)], _plot(measured))


def _row(report: EpochReport) -> tuple[object, ...]:
    # The apostrophe stops a spreadsheet from running a name as a formula.
    name = "'" * report.specialist.lstrip().startswith(_FORMULA_STARTS) + report.specialist
    return name, report.epoch, f"{report.seconds:.4g}", report.train_accuracy, report.held_out_accuracy


def _plot(curve: Sequence[EpochReport]) -> "Figure":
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
