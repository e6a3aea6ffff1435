"""The options by which `export` and `verify` choose between Verilog and C, and among the cores."""

from typing import Any

import click

from clausewright.errors import require

from .boards import max_luts_option, memory_options, name_option
from .common import options_for, together

ONLY_FOR_C = {"flash", "ram", "sanitize"}

simulator_option = click.option(
    "--simulator",
    type=click.Choice(["auto", "verilator", "cxxrtl", "icarus", "amaranth"]),
    default="auto",
    help="Amaranth's needs no installing, but does not run the Verilog itself.",
)
target_options = together(
    click.option(
        "--core",
        type=click.Choice(["auto", "wired", "engine"]),
        help="The model as gates, or in an engine's memory.  [default: wired; with --board, auto]",
    ),
    click.option("--width", type=int, help="Pixels a clock for the wired core; plane bits a clock for the engine."),
    click.option("--board", help="Take the core that `build` makes for this FPGA, or fit this microcontroller."),
    click.option("--link", type=click.Choice(["uart", "spi"]), help="With --board: as for `build`."),
    click.option("--min-rate", type=float, help="With an FPGA's --board: as for `build`."),
    max_luts_option,
    memory_options,
    name_option,
)


def default_target(board: str | None) -> str:
    from clausewright.export.c.microcontrollers import is_microcontroller

    return "c" if is_microcontroller(board) else "verilog"


def verilog_options(options: dict[str, Any]) -> dict[str, Any]:
    board = options["board"]
    require(default_target(board) == "verilog", f"{board} is a microcontroller, which runs C and not Verilog; choose c")
    return options_for("Verilog", options, options.keys() - ONLY_FOR_C)


def check_image_count(images: int | None) -> None:
    require(images is None or images >= 1, f"--images is {images}, and no images would prove nothing; use 1 or more")
