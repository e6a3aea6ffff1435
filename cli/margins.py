"""A margin for the commands: its validation images, its curve and its report."""

import csv
from dataclasses import replace
from pathlib import Path

import click

from clausewright import Composite, Dataset
from clausewright.atomic import atomic_files
from clausewright.console import Console
from clausewright.margins import CoveragePoint, coverage_curve

from .command import Report

Curves = dict[str, tuple[CoveragePoint, ...]]
"""By the name of a split."""

_MANY_IMAGES = 10_000
_FEWEST_PLOTTED = 0.05  # of the images. Below that, accuracy is mostly chance

sure_accuracy_option = click.option(
    "--sure-accuracy", type=float, help="Say unsure where needed for the answers to be this accurate, such as 0.99."
)


def with_validation(dataset: Dataset, console: Console) -> Dataset:
    if dataset.validation or not dataset.train:
        return dataset
    train, validation = dataset.train.hold_out(0.1 if len(dataset.train) >= _MANY_IMAGES else 0.2, seed=1)
    console.say(
        f"The data has no validation split, so {len(validation):,} training images are held out for the margin."
    )
    return replace(dataset, train=train, validation=validation)


def coverage_report(model: Composite, dataset: Dataset, output: Path, threads: int | None) -> Report:
    """Writes the curves of accuracy against coverage beside `output`, the model's file."""
    from clausewright.trainer.curves import curve_paths

    splits = {"validation": dataset.validation, "test": dataset.test}
    curves = {name: coverage_curve(model, split, threads=threads) for name, split in splits.items() if split}
    table, plot = paths = curve_paths(output, "coverage")
    with atomic_files(output.parent) as staging:
        with (staging / table.name).open("w", newline="", encoding="utf-8") as file:
            rows = [(name, p.margin, p.coverage, p.accuracy) for name, curve in curves.items() for p in curve]
            csv.writer(file).writerows([("split", *CoveragePoint.__struct_fields__), *rows])
        _write_plot(curves, model.margin, staging / plot.name)
    answer = f"It is unsure unless a class leads by {model.margin:,}" if model.margin else "It needs no margin"
    lines = [f"{answer}; {plot.name} has accuracy against coverage."]
    return Report({"margin": model.margin, "coverage_curves": paths}, lines)


def _write_plot(curves: Curves, margin: int, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure((7, 5), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        shown = [point for point in curve if point.coverage >= _FEWEST_PLOTTED]
        marked = min(range(len(shown)), key=lambda index: abs(shown[index].margin - margin))
        points = [point.coverage for point in shown], [point.accuracy for point in shown]
        axes.plot(*points, marker="o", markevery=[marked], label=f"{name.capitalize()} images")
    axes.set(xlabel="Images that get a class", ylabel="Accuracy on those", title=f"The dot is a margin of {margin:,}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, format="png")
