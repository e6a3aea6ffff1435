"""`clausewright combine`"""

from pathlib import Path

import click

import clausewright
from clausewright import Composite
from clausewright.console import Console

from ..command import Report, check_output, command
from ..options.common import PATH, model_output_option
from ..steps.describing import save_and_describe


@command
@click.argument("models", nargs=-1, required=True, type=PATH)
@model_output_option
@click.option("--without", metavar="NAME", multiple=True, help="Leave this specialist out. It may be repeated.")
def combine(console: Console, models: tuple[Path, ...], output: Path, without: tuple[str, ...]) -> Report:
    """Join models, or remove specialists, without retraining."""
    check_output(output)
    return save_and_describe(clausewright.combine(*map(Composite.load, models), without=without), output)
