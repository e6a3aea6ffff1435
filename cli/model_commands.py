"""The commands that describe, change or import a model, without training: info, combine, camera, readings, import."""

import csv
import tomllib
from dataclasses import replace
from pathlib import Path

import click
from msgspec import structs

import clausewright
from clausewright import ClausewrightError, Composite, make_view, with_camera
from clausewright.capture.readings import NUMBER_FORMATS, NumberFormat
from clausewright.console import Console
from clausewright.errors import naming, require
from clausewright.views import View

from .command import Report, check_output, command
from .options import (
    PATH,
    crop_numbers,
    model_argument,
    model_output_option,
    refuse_options,
    whole_numbers,
)
from .reports import (
    model_report,
    save_and_describe,
)


@command
@model_argument
def info(console: Console, model_path: Path) -> Report:
    """Describe a model."""
    return model_report(Composite.load(model_path))


@command
@click.argument("models", nargs=-1, required=True, type=PATH)
@model_output_option
@click.option("--without", metavar="NAME", multiple=True, help="Leave this specialist out. It may be repeated.")
def combine(console: Console, models: tuple[Path, ...], output: Path, without: tuple[str, ...]) -> Report:
    """Join models, or remove specialists, without retraining."""
    check_output(output)
    return save_and_describe(clausewright.combine(*map(Composite.load, models), without=without), output)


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


@command
@model_argument
@click.argument("number_format", metavar="TYPE", type=click.Choice(NUMBER_FORMATS))
@model_output_option
def readings(console: Console, model_path: Path, number_format: NumberFormat, output: Path) -> Report:
    """Have a device take a model's readings as int16, int32 or float32.

    Training always gives float32. Any number that both types hold gets the same class sums.
    """
    check_output(output)
    model = Composite.load(model_path)
    if model.preparation.readings is None:
        raise ClausewrightError(f"{model_path} takes pictures, and not rows of readings; give a model of a table")
    preparation = structs.replace(model.preparation, capture=model.preparation.readings.with_format(number_format))
    return save_and_describe(replace(model, preparation=preparation), output)


@command
@click.argument("file", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, help="The model file to write.")
@click.option("--view", metavar="NAME", help="The view that made the machine's bits.  [default: take the bits]")
@click.option("--view-options", metavar="TOML", help="The view's options as in a recipe, such as 'block=11, offset=2'.")
@click.option(
    "--image-shape", metavar="HxW[xC]", help="The shape of the images, or with no view of the Boolean inputs."
)
@click.option("--window", metavar="H[xW]", help="The window of plain masks.  [default: a flat machine]")
@click.option("--class-names", metavar="A,B,…", help="The classes' names, in the machine's order.  [default: 0,1,…]")
@click.option("--tmu-script", "script", is_flag=True, help="Only print save_tmu.py, which makes FILE of a TMU machine.")
def import_(
    console: Console,
    file: Path | None,
    output: Path | None,
    view: str | None,
    view_options: str | None,
    image_shape: str | None,
    window: str | None,
    class_names: str | None,
    script: bool,
) -> Report:
    """Make a model of a TMU machine, or of include masks and weights.

    FILE is an .npz: from save_tmu.py, from `export --to masks`, or with the arrays include and weights.
    """
    from clausewright.export import import_file
    from clausewright.export.importers import tmu_script

    if script:
        others = "file", "output", "view", "view_options", "image_shape", "window", "class_names"
        refuse_options("has no effect with --tmu-script, which only prints the script", *others)
        return Report({"script": tmu_script()}, tmu_script().splitlines())
    if file is None or output is None:
        raise click.UsageError("give FILE, and -o with the model file to write")
    check_output(output)
    model = import_file(
        file,
        view=_view(view, view_options),
        image_shape=_sizes("--image-shape", image_shape),
        window=_sizes("--window", window),
        class_names=_names(class_names),
    )
    feed = model.specialists[0].settings.get("feed")
    advice = [
        f"Feed it {feed}, where X holds the machine's Boolean inputs.",
        "To feed it pictures, import it with the --view that made those bits.",
    ]
    report = save_and_describe(model, output, advice if feed else ())
    return Report(report.fields | {"feed": feed}, report.lines)


import_.name = "import"


def _view(name: str | None, options: str | None) -> View | None:
    if name is None:
        require(options is None, "--view-options are those of a view; give --view too")
        return None
    with naming(f"--view-options {options!r} are not like 'block=11, offset=2'"):
        table = tomllib.loads(f"options = {{{options or ''}}}")["options"]
    return make_view(name, **table)


def _sizes(option: str, text: str | None) -> list[int] | None:
    return None if text is None else whole_numbers(option, text, "write it like 28x28")


def _names(text: str | None) -> list[str] | None:
    """A row of CSV, so that a quoted name can hold a comma."""
    try:
        return None if text is None else next(csv.reader([text], skipinitialspace=True))
    except csv.Error as error:
        raise ClausewrightError(f"--class-names {text!r} is not one row of CSV; quote any odd name") from error
