"""`clausewright build`"""

from pathlib import Path
from typing import Any

import click

from clausewright import Composite
from clausewright.console import Console
from clausewright.errors import require

from ..command import Report, command
from ..options.boards import baud_option, max_luts_option, memory_options, name_option
from ..options.common import PATH, model_argument, options_for, refuse_options
from ..steps.building import build_for_fpga, build_for_microcontroller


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
    if estimate:
        refuse_options("has no effect with --estimate, which builds nothing", "output", "seed", "timeout", "name")
    model = Composite.load(model_path)
    if is_microcontroller(board):
        wanted = "flash", "ram", "clock", "min_rate", "name", "timeout"
        return build_for_microcontroller(model, board, output, **options_for("a microcontroller", options, wanted))
    wanted_by_fpga = options.keys() - {"flash", "ram", "name"}
    return build_for_fpga(console, model, board, output, **options_for("an FPGA", options, wanted_by_fpga))
