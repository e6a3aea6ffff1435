"""`clausewright export`"""

from pathlib import Path
from typing import Any

import click

from clausewright import Composite
from clausewright.console import Console
from clausewright.datasets import load_inputs

from ..command import Report, command
from ..options.common import PATH, folder_output_option, model_argument, options_for
from ..options.targets import ONLY_FOR_C, check_image_count, default_target, target_options, verilog_options
from ..steps.exporting import export_c, export_masks, export_verilog


@command
@model_argument
@click.option(
    "--to",
    "target",
    type=click.Choice(["verilog", "c", "arduino", "masks"]),
    help="What to write.  [default: verilog; c for a microcontroller]",
)
@folder_output_option
@target_options
@click.option("--data", type=PATH, help="Take the test vectors from this test split.  [default: synthetic images]")
@click.option("--images", type=int, help="How many images the test vectors hold.  [default: 20; fewer for a slow core]")
def export(console: Console, model_path: Path, target: str | None, output: Path, **options: Any) -> Report:
    """Write a model as Verilog with a bench and a data sheet, as C or an Arduino library, or as include masks."""
    target = target or default_target(options["board"])
    if target == "masks":
        options_for("masks", options, ())
        return export_masks(Composite.load(model_path), output)
    if target != "verilog":
        options = options_for("C", options, {"board", "name", *ONLY_FOR_C})
        return export_c(Composite.load(model_path), output, target, **options)
    check_image_count(options["images"])
    options, model = verilog_options(options), Composite.load(model_path)
    if "data" in options:
        from clausewright.hdl.bundle.vectors import MOST_DEFAULT_IMAGES

        count = options.get("images", MOST_DEFAULT_IMAGES)
        options["data"] = load_inputs(options["data"], model, count, console=console)
    return export_verilog(model, output, **options)
