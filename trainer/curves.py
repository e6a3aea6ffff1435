"""Learning curves, as a table and a plot."""

import csv
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path

from clausewright.atomic import atomic_files

from .job import EpochReport

_FORMULA_STARTS = ("=", "+", "-", "@")


def curve_paths(output: Path, kind: str = "curves") -> tuple[Path, Path]:
    stem = output.name.removesuffix(".safetensors")
    return output.with_name(f"{stem}.{kind}.csv"), output.with_name(f"{stem}.{kind}.png")


def write_curves(curve: Sequence[EpochReport], output: Path) -> None:
    table, plot = curve_paths(output)
    with atomic_files(output.parent) as staging:
        _write_table(curve, staging / table.name)
        _write_plot([report for report in curve if report.train_accuracy is not None], staging / plot.name)


def _write_table(curve: Sequence[EpochReport], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["specialist", "epoch", "seconds", "train_accuracy", "test_accuracy"])
        for report in curve:
            # The apostrophe stops a spreadsheet from running a name as a formula.
            name = "'" * report.specialist.lstrip().startswith(_FORMULA_STARTS) + report.specialist
            writer.writerow(
                [name, report.epoch, f"{report.seconds:.4g}", report.train_accuracy, report.held_out_accuracy]
            )


def _write_plot(curve: Sequence[EpochReport], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    panels = {"train_accuracy": "Training images"}
    if any(report.held_out_accuracy is not None for report in curve):
        panels["held_out_accuracy"] = "Test images"
    figure = Figure((3 + 4 * len(panels), 5), layout="constrained")
    groups = {name: list(group) for name, group in itertools.groupby(curve, lambda report: report.specialist)}
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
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
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
    all_axes[0].set_ylabel("Accuracy")
    legend = figure.legend(all_axes[0].lines, list(groups), loc="outside right upper", fontsize="small", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, format="png")
