"""`clausewright camera`"""

from pathlib import Path

import click

from clausewright import Composite, with_camera
from clausewright.console import Console

from ..command import Report, check_output, command
from ..options.common import model_argument, model_output_option
from ..options.data import crop_numbers
from ..steps.describing import save_and_describe


@command
@model_argument
@click.argument("frames", metavar="WxH:FORMAT")
@model_output_option
@click.option("--crop", metavar="LEFT,TOP,W,H", help="The part of a frame to use.  [default: as in training]")
def camera(console: Console, model_path: Path, frames: str, output: Path, crop: str | None) -> Report:
    """Give a model a camera, such as 320x240:rgb565be, so that a device takes its frames as they are.

    "none" takes the camera away.
    """
    check_output(output)
    model, part = Composite.load(model_path), None if crop is None else crop_numbers(crop)
    return save_and_describe(with_camera(model, None if frames == "none" else frames, part), output)
