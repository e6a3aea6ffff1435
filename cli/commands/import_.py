"""`clausewright import`"""

import csv
import tomllib
from pathlib import Path

import click

from clausewright import ClausewrightError, make_view
from clausewright.console import Console
from clausewright.errors import naming, require
from clausewright.views import View

from ..command import Report, check_output, command
from ..options.common import PATH, refuse_options, whole_numbers
from ..steps.describing import save_and_describe


@command
@click.argument("file", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, help="The model file to write.")
@click.option("--view", metavar="NAME", help="The view that made the machine's bits.  [default: take the bits]")
@click.option("--view-options", metavar="TOML", help="As in a recipe, such as 'block=11, offset=2'.")
@click.option("--image-shape", metavar="HxW[xC]", help="Of the images, or with no view of the Boolean inputs.")
@click.option("--window", metavar="H[xW]", help="Of plain masks.  [default: a flat machine]")
@click.option("--class-names", metavar="A,B,…", help="In the machine's order.  [default: 0,1,…]")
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
    from clausewright.export.importing import tmu_script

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
