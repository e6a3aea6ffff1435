"""Writes and reports what a margin trades: accuracy against coverage."""

from pathlib import Path
from typing import TYPE_CHECKING

from clausewright import Composite, Dataset
from clausewright.margins import CoveragePoint, coverage_curve

from ..command import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_PLOTTED = 0.05  # of the images. Below that, accuracy is mostly chance


def coverage_report(model: Composite, dataset: Dataset, output: Path, threads: int | None) -> Report:
    """Writes the curves beside `output`, the model's file."""
    from clausewright.trainer.curves import write_curve_files

    dataset = dataset.without_repeats(model.provenance) if model.provenance else dataset
    splits = {"validation": dataset.validation, "test": dataset.test}
    curves = {name: coverage_curve(model, split, threads=threads) for name, split in splits.items() if split}
    rows = [(name, p.margin, p.coverage, p.accuracy) for name, curve in curves.items() for p in curve]
    header = "split", *CoveragePoint.__struct_fields__
    paths = write_curve_files(output, "coverage", [header, *rows], _plot(curves, model.margin))
    answer = f"It is unsure unless a class leads by {model.margin:,}" if model.margin else "It needs no margin"
    lines = [f"{answer}; {paths.plot.name} has accuracy against coverage."]
    return Report({"margin": model.margin, "coverage_curves": paths}, lines)


def _plot(curves: dict[str, tuple[CoveragePoint, ...]], margin: int) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    from clausewright.trainer.curves import accuracy_figure

    figure, (axes,) = accuracy_figure()
    for name, curve in curves.items():
        shown = [point for point in curve if point.coverage >= _FEWEST_PLOTTED]
        marked = min(range(len(shown)), key=lambda index: abs(shown[index].margin - margin))
        points = [point.coverage for point in shown], [point.accuracy for point in shown]
        axes.plot(*points, marker="o", markevery=[marked], label=f"{name.capitalize()} images")
    axes.set(xlabel="Images that get a class", ylabel="Accuracy on those", title=f"The dot is a margin of {margin:,}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure
