"""`clausewright camera`"""

from dataclasses import replace
from pathlib import Path

import click
from msgspec import structs

from clausewright import Camera, Composite, Readings
from clausewright.console import Console
from clausewright.errors import require

from ..command import Report, check_output, command
from ..options.common import model_argument, model_output_option
from ..options.data import crop_numbers
from ..steps.describing import save_and_describe


@command
@model_argument
@click.argument("frames", metavar="WxH:FORMAT")
@model_output_option
@click.option("--crop", metavar="LEFT,TOP,W,H", help="The part of a frame to use.  [default: the middle]")
def camera(console: Console, model_path: Path, frames: str, output: Path, crop: str | None) -> Report:
    """Give a model a camera, such as 320x240:rgb565be, so that a device takes its frames as they are.

    "none" takes the camera away.
    """
    check_output(output)
    model = Composite.load(model_path)
    require(not isinstance(model.capture, Readings), f"{model_path} takes rows of readings, and not pictures")
    height, width, channels = model.image_shape
    if frames == "none":
        require(crop is None, "--crop is a part of a camera's frame; leave it out")
        made = None
    else:
        require(channels in (1, 3), f"a camera gives grey or colour, but the model takes {channels} channels")
        colours = "grey" if channels == 1 else model.preparation.channel_order
        made = Camera.of(frames, (height, width), colours, None if crop is None else crop_numbers(crop))
    return save_and_describe(replace(model, preparation=structs.replace(model.preparation, capture=made)), output)
