"""`clausewright verify`"""

from pathlib import Path
from typing import Any

import click

from clausewright import Composite
from clausewright.console import Console
from clausewright.datasets import load_inputs

from ..command import Report, command
from ..options.common import PATH, data_argument, model_argument, options_for, refuse_options
from ..options.targets import (
    ONLY_FOR_C,
    check_image_count,
    default_target,
    simulator_option,
    target_options,
    verilog_options,
)
from ..steps.verifying import verify_c, verify_verilog


@command
@model_argument
@data_argument
@click.option("--images", default=100, help="How many images to check, from the start of DATA's test split.")
@click.option(
    "--target", type=click.Choice(["verilog", "c"]), help="What to check.  [default: verilog; c for a microcontroller]"
)
@target_options
@click.option("--sanitize", is_flag=True, help="For C: run it under the address and undefined-behaviour sanitizers.")
@simulator_option
@click.option("--netlist", is_flag=True, help="Simulate the gates that Yosys makes, for --board or else an iCE40.")
@click.option("--design", type=PATH, help="Check the Verilog or C in this exported folder, and not a fresh export.")
@click.option("--port", help="Check a real board on this serial port, and not a simulation.")
@click.option("--baud", type=int, help="With --port: the rate that the board was built for.")
@click.option("--timeout", type=float, help="A limit in seconds on the run; with --port, on each reply.")
def verify(console: Console, model_path: Path, data: Path, images: int, target: str | None, **options: Any) -> Report:
    """Check the class sums of the hardware, or of the C, against Python's.

    It exits with a non-zero status on any difference.
    """
    check_image_count(images)
    if (target or default_target(options["board"])) == "c":
        check, options = verify_c, options_for("C", options, {"board", "design", "name", "timeout", *ONLY_FOR_C})
    else:
        check, options = verify_verilog, verilog_options(options)
    if "port" in options:
        refuse_options("makes no sense with --port, as a real board takes its place", "simulator")
    model = Composite.load(model_path)
    return check(console, model, load_inputs(data, model, images, console=console), **options)
