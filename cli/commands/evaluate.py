"""`clausewright evaluate`"""

from pathlib import Path

import click

import clausewright
from clausewright import Composite, load_split
from clausewright.console import Console

from ..command import Report, command
from ..options.common import data_argument, model_argument, threads_option
from ..steps.scoring import evaluation_report


@command
@model_argument
@data_argument
@threads_option
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="cpu", help="Where to compute.")
def evaluate(console: Console, model_path: Path, data: Path, threads: int | None, device: str) -> Report:
    """Score a model, and each of its specialists.

    It uses DATA's test split where there is one.
    """
    model = Composite.load(model_path)
    if device != "cpu":
        from clausewright.trainer import on_device

        model = on_device(model, device)
    split = load_split(data, like=model, console=console)
    with console.bar("Evaluating", len(split)) as progress:
        return evaluation_report(clausewright.evaluate(model, split, threads=threads, progress=progress))
