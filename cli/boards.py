"""Commands that build for a board, and that give a board a model."""

from collections.abc import Callable, Collection
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec
from click.core import ParameterSource

from clausewright import Composite
from clausewright.console import Console
from clausewright.errors import require

from .command import PATH, Report, command, model_argument

if TYPE_CHECKING:
    from clausewright.hdl.boards import Build

_ONLY_ESTIMATES = "These are estimates: nothing was built."

baud_option = click.option("--baud", type=int, help="The rate of the board's UART.  [default: 3000000]")
name_option = click.option("--name", help="For C: the files' name, and every identifier's prefix.  [default: model]")
max_luts_option = click.option("--max-luts", type=int, help="Use at most so many, and leave room for your own logic.")


def memory_options(function: Callable[..., Report]) -> Callable[..., Report]:
    flash = click.option("--flash", help="A microcontroller's flash, such as 1M.  [default: 256K]")
    return flash(click.option("--ram", help="A microcontroller's RAM, such as 32K.  [default: 64K]")(function))


def options_for(subject: str, options: dict[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """The `wanted` options that have a value. Any other that the user gave is refused, and not ignored."""
    source = click.get_current_context().get_parameter_source
    for name in options:
        require(
            name in wanted or source(name) == ParameterSource.DEFAULT,
            f"--{name.replace('_', '-')} is not for {subject}; leave it out",
        )
    return {name: value for name, value in options.items() if name in wanted and value is not None}


@command
@model_argument
@click.option(
    "--board",
    required=True,
    help="icebreaker, upduino, ulx3s-25f, ulx3s-85f, file.py:Class, or a microcontroller such as cortex-m4.",
)
@click.option("-o", "--output", type=PATH, help="The folder to write in.")
@click.option(
    "--core", type=click.Choice(["auto", "wired", "engine"]), default="auto", help="Auto is wired if it fits."
)
@click.option("--width", type=int, help="Pixels a clock for a wired core, or plane bits a clock for an engine.")
@click.option("--min-rate", type=float, help="The design should give this many images a second.")
@max_luts_option
@click.option("--link", type=click.Choice(["uart", "spi"]), default="uart", help="How a host talks to the board.")
@baud_option
@click.option("--clock", type=float, help="In MHz. With it, an FPGA that misses timing fails, and is not slowed.")
@click.option("--seed", default=1, help="The placer's.")
@memory_options
@name_option
@click.option("--timeout", type=float, help="A limit on the tools, in seconds.")
@click.option("--estimate", is_flag=True, help="Only print the cost model's estimate, and run no tool.")
def build(
    console: Console, model_path: Path, board: str, output: Path | None, estimate: bool, **options: Any
) -> Report:
    """Make a bitstream for an FPGA, or C for a microcontroller, and a report of what it takes."""
    from clausewright.export.c.microcontrollers import is_microcontroller

    require(estimate or output, "give either -o and a folder to build in, or --estimate")
    model, folder = Composite.load(model_path), None if estimate else output
    if is_microcontroller(board):
        wanted = "flash", "ram", "clock", "min_rate", "name", "timeout"
        return _build_c(model, board, folder, **options_for("a microcontroller", options, wanted))
    wanted_by_fpga = options.keys() - {"flash", "ram", "name"}
    return _build_bitstream(console, model, board, folder, **options_for("an FPGA", options, wanted_by_fpga))


def _build_bitstream(
    console: Console,
    model: Composite,
    board: str,
    folder: Path | None,
    seed: int,
    timeout: float | None = None,
    **options: Any,
) -> Report:
    from clausewright.hdl import boards

    if folder is None:
        plan = boards.estimate(model, board, **options)
        return Report(msgspec.to_builtins(plan), [*plan.lines(), _ONLY_ESTIMATES])
    return bitstream_report(
        boards.build(model, board, folder, seed=seed, timeout=timeout, say=console.say, **options), folder
    )


def bitstream_report(made: "Build", folder: Path) -> Report:
    places = {"bitstream": folder / made.bitstream, "flash_image": folder / made.flash_image}
    fields = msgspec.to_builtins(made) | places | {"flash_command": made.flash_command(folder)}
    return Report(fields, made.summary(folder))


def _build_c(
    model: Composite,
    board: str,
    folder: Path | None,
    flash: str | None = None,
    ram: str | None = None,
    clock: float | None = None,
    **options: Any,
) -> Report:
    from clausewright.export.c.microcontrollers import find_microcontroller
    from clausewright.sim.c import build_c, measure_c

    device = find_microcontroller(board, flash, ram, clock)
    if folder is None:
        plan = measure_c(model, device, estimate=True, **options)
        return Report(asdict(plan), [*plan.lines(), _ONLY_ESTIMATES])
    made = build_c(model, device, folder, **options)
    return Report(asdict(made), [*made.lines(), f"The C and this report are in {folder}."])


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
