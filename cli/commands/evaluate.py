"""`clausewright evaluate`"""

from pathlib import Path

import click

import clausewright
from clausewright import Composite, load_split
from clausewright.console import Console

from ..command import Report, check_output, command
from ..options.common import PATH, data_argument, model_argument, threads_option
from ..steps.scoring import evaluation_report


@command
@model_argument
@data_argument
@threads_option
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="cpu", help="Where to compute.")
@click.option("--mistakes", type=PATH, metavar="FILE.csv", help="List the wrong and the unsure answers in this file.")
@click.option("--include-learned", is_flag=True, help="Also score what the model has learned, or was tuned on.")
def evaluate(
    console: Console,
    model_path: Path,
    data: Path,
    threads: int | None,
    device: str,
    mistakes: Path | None,
    include_learned: bool,
) -> Report:
    """Score a model, and each of its specialists.

    It uses DATA's test split where there is one, and leaves out what the model has learned.
    """
    if mistakes:
        check_output(mistakes, data)
    model = Composite.load(model_path)
    if device != "cpu":
        from clausewright.trainer import on_device

        model = on_device(model, device)
    split = load_split(data, like=model, include_learned=include_learned, console=console)
    with console.bar("Evaluating", len(split)) as progress:
        scores = clausewright.evaluate(
            model, split, include_learned=include_learned, threads=threads, progress=progress
        )
    report = evaluation_report(model, scores)
    if not mistakes:
        return report
    scores.write_mistakes(mistakes)
    return Report(report.fields | {"mistakes": mistakes}, [*report.lines, f"The mistakes are listed in {mistakes}."])
