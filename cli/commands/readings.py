"""`clausewright readings`"""

from dataclasses import replace
from pathlib import Path

import click
from msgspec import structs

from clausewright import ClausewrightError, Composite, Readings
from clausewright.capture.readings import NUMBER_FORMATS, NumberFormat
from clausewright.console import Console

from ..command import Report, check_output, command
from ..options.common import model_argument, model_output_option
from ..steps.describing import save_and_describe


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
    if not isinstance(model.capture, Readings):
        raise ClausewrightError(f"{model_path} takes pictures, and not rows of readings; give a model of a table")
    preparation = structs.replace(model.preparation, capture=model.capture.with_format(number_format))
    return save_and_describe(replace(model, preparation=preparation), output)
