"""`clausewright load`"""

from pathlib import Path

import click

from clausewright import Composite
from clausewright.console import Console

from ..command import Report, command
from ..options.boards import baud_option
from ..options.common import model_argument


@command
@model_argument
@click.option("--port", required=True, help="The board's serial port, such as /dev/ttyUSB1 or COM4.")
@baud_option
def load(console: Console, model_path: Path, port: str, baud: int | None) -> Report:
    """Give a board's engine another model, until its power goes off."""
    from clausewright.sim.driver import BoardDriver

    model = Composite.load(model_path)
    with BoardDriver(port, baud=baud) as board:
        model_id = f"{board.load(model):08x}"
    fields = {"clauses": model.clause_count, "model_id": model_id}
    return Report(fields, [f"The board on {port} now holds {model_path} (id {model_id}), until its power goes off."])
