"""Commands that make a bitstream for a board, and that give a board a model."""

from pathlib import Path
from typing import Any

import click
import msgspec

from clausewright import Composite
from clausewright.console import Console
from clausewright.errors import require

from .command import PATH, Report, command, model_argument

baud_option = click.option("--baud", type=int, help="The rate of the board's UART.  [default: 3000000]")


@command
@model_argument
@click.option("--board", required=True, help="icebreaker, upduino, ulx3s-25f, ulx3s-85f, or file.py:Class.")
@click.option("-o", "--output", type=PATH, help="The folder to write in.")
@click.option(
    "--core", type=click.Choice(["auto", "wired", "engine"]), default="auto", help="Auto is wired if it fits."
)
@click.option("--width", type=int, help="Pixels a clock for a wired core, or plane bits a clock for an engine.")
@click.option("--min-rate", type=float, help="Choose a core that should give this many images a second.")
@click.option("--link", type=click.Choice(["uart", "spi"]), default="uart", help="How a host talks to the board.")
@baud_option
@click.option("--clock", type=float, help="In MHz. With it, missed timing fails, and no slower clock is tried.")
@click.option("--seed", default=1, help="The placer's.")
@click.option("--timeout", type=float, help="A limit on the tools, in seconds.")
@click.option("--estimate", is_flag=True, help="Only print the cost model's estimate, and run no tool.")
def build(
    console: Console,
    model_path: Path,
    board: str,
    output: Path | None,
    seed: int,
    timeout: float | None,
    estimate: bool,
    **options: Any,
) -> Report:
    """Make a bitstream for a board, and a report from the routed design."""
    from clausewright.hdl import boards

    require(estimate or output, "give either -o and a folder to build in, or --estimate")
    model = Composite.load(model_path)
    if estimate or output is None:
        plan = boards.estimate(model, board, **options)
        return Report(msgspec.to_builtins(plan), [*plan.lines(), "These are estimates: nothing was built."])
    made = boards.build(model, board, output, seed=seed, timeout=timeout, say=console.say, **options)
    places = {"bitstream": output / made.bitstream, "flash_image": output / made.flash_image}
    fields = msgspec.to_builtins(made) | places | {"flash_command": made.flash_command(output)}
    return Report(fields, made.summary(output))


@command
@model_argument
@click.option("--port", required=True, help="The board's serial port, such as /dev/ttyUSB1 or COM4.")
@baud_option
def load(console: Console, model_path: Path, port: str, baud: int | None) -> Report:
    """Give a board's engine another model, until its power goes off."""
    from clausewright.sim.driver import BoardDriver

    model = Composite.load(model_path)
    with BoardDriver(port, baud=baud) as board:
        model_id = f"{board.load(model):08x}"
    fields = {"clauses": model.clause_count, "model_id": model_id}
    return Report(fields, [f"The board on {port} now holds {model_path} (id {model_id}), until its power goes off."])
