"""`clausewright predict`"""

from pathlib import Path

import click

from clausewright import Composite
from clausewright.console import Console
from clausewright.datasets import read_inputs
from clausewright.errors import require

from ..command import Report, command, printable
from ..options.boards import baud_option
from ..options.common import PATH, model_argument, threads_option

_UNSURE = "(unsure)"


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
