"""Commands that use a trained model."""

from pathlib import Path

import click

import clausewright
from clausewright import Composite, load_split
from clausewright.console import Console
from clausewright.datasets import read_inputs
from clausewright.errors import require

from .boards import baud_option
from .command import PATH, Report, check_output, command, data_argument, model_argument, printable, threads_option
from .reports import evaluation_report, model_report

_UNSURE = "(unsure)"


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


@command
@model_argument
@click.argument("images", nargs=-1, required=True, type=PATH)
@threads_option
@click.option("--port", help="Ask the board on this serial port, such as /dev/ttyUSB1 or COM4.")
@baud_option
def predict(
    console: Console,
    model_path: Path,
    images: tuple[Path, ...],
    threads: int | None,
    port: str | None,
    baud: int | None,
) -> Report:
    """Classify picture files, a camera's raw frames, or the images or rows in array and CSV files."""
    require(baud is None or port is not None, "--baud is the rate of a board's link; give its --port too")
    require(threads is None or port is None, "a board uses none of this computer's threads; give --threads or --port")
    model = Composite.load(model_path)
    pixels, names = read_inputs(images, model, console=console)
    with console.bar("Predicting", len(pixels)) as progress:
        if port is None:
            sums = model.class_sums(pixels, threads=threads, progress=progress)
            classes = model.decide(sums)
        else:
            from clausewright.sim.driver import run_on_board

            sums, classes = run_on_board(model, pixels, port, baud=baud, progress=progress)
    answers = [*model.class_names, None]  # the last is `model.unsure`
    predictions = [
        {"image": name, "class": answers[index], "index": index, "class_sums": row}
        for name, index, row in zip(names, classes.tolist(), sums.tolist(), strict=True)
    ]
    shown = [*map(printable, model.class_names), _UNSURE]
    lines = [f"{printable(name)}\t{shown[index]}" for name, index in zip(names, classes.tolist(), strict=True)]
    return Report({"images": len(names), "predictions": predictions}, lines)


@command
@click.argument("models", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")
@click.option("--without", metavar="NAME", multiple=True, help="Leave this specialist out. It may be repeated.")
def combine(console: Console, models: tuple[Path, ...], output: Path, without: tuple[str, ...]) -> Report:
    """Join models, or remove specialists, without retraining."""
    check_output(output)
    model = clausewright.combine(*map(Composite.load, models), without=without)
    model.save(output)
    report = model_report(model)
    return Report(report.fields | {"model": output}, [*report.lines, "", f"Saved {output}."])


@command
@model_argument
def info(console: Console, model_path: Path) -> Report:
    """Describe a model."""
    return model_report(Composite.load(model_path))
