"""The command that brings in a machine trained elsewhere."""

import csv
import re
import tomllib
from pathlib import Path

import click

from clausewright import ClausewrightError, make_view
from clausewright.console import Console
from clausewright.errors import naming, require
from clausewright.views import View

from .command import PATH, Report, check_output, command
from .reports import model_report


def _print_tmu_script(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from clausewright.export.importing import tmu_script

        click.echo(tmu_script(), nl=False)
        context.exit()


@command
@click.argument("file", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")
@click.option("--view", metavar="NAME", help="The view that made the machine's bits.  [default: take the bits]")
@click.option("--view-options", metavar="TOML", help="As in a recipe, such as 'block=11, offset=2'.")
@click.option("--image-shape", metavar="HxW[xC]", help="Of the images, or with no view of the Boolean inputs.")
@click.option("--window", metavar="H[xW]", help="Of plain masks.  [default: a flat machine]")
@click.option("--class-names", metavar="A,B,…", help="In the machine's order.  [default: 0,1,…]")
@click.option(
    "--tmu-script",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_tmu_script,
    help="Print save_tmu.py, which makes FILE of a TMU machine, and exit.",
)
def import_(
    console: Console,
    file: Path,
    output: Path,
    view: str | None,
    view_options: str | None,
    image_shape: str | None,
    window: str | None,
    class_names: str | None,
) -> Report:
    """Make a model of a TMU machine, or of include masks and weights.

    FILE is an .npz: from save_tmu.py, from `export --to masks`, or with the arrays include and weights.
    """
    from clausewright.export import import_file

    check_output(output)
    model = import_file(
        file,
        view=_view(view, view_options),
        image_shape=_sizes("--image-shape", image_shape),
        window=_sizes("--window", window),
        class_names=_names(class_names),
    )
    model.save(output)
    report = model_report(model)
    feed = model.specialists[0].settings.get("feed")
    advice = [
        f"Feed it {feed}, where X holds the machine's Boolean inputs.",
        "To feed it pictures, import it with the --view that made those bits.",
    ]
    lines = [*report.lines, "", *(advice if feed else []), f"Saved {output}."]
    return Report(report.fields | {"model": output, "feed": feed}, lines)


import_.name = "import"


def _view(name: str | None, options: str | None) -> View | None:
    if name is None:
        require(options is None, "--view-options are those of a view; give --view too")
        return None
    with naming(f"--view-options {options!r} are not like 'block=11, offset=2'"):
        table = tomllib.loads(f"options = {{{options or ''}}}")["options"]
    return make_view(name, **table)


def _sizes(option: str, text: str | None) -> list[int] | None:
    if text is None:
        return None
    sizes = re.split("[x×]", text)
    require(all(re.fullmatch("[0-9]{1,9}", size) for size in sizes), f"{option} is {text!r}; write it like 28x28")
    return list(map(int, sizes))


def _names(text: str | None) -> list[str] | None:
    """A row of CSV, so that a quoted name can hold a comma."""
    try:
        return None if text is None else next(csv.reader([text], skipinitialspace=True))
    except csv.Error as error:
        raise ClausewrightError(f"--class-names {text!r} is not one row of CSV; quote any odd name") from error
