"""`clausewright fit`"""

from pathlib import Path
from typing import Any

import click

from clausewright.console import Console

from ..command import Report, command
from ..options.boards import baud_option, goal_options
from ..options.common import data_argument, device_option, folder_output_option, threads_option
from ..options.data import Reading, data_options
from ..options.learning import mirror_option, priors_option, recipe_option, seed_option, sure_accuracy_option
from ..steps.learning import resumable


@command
@data_argument
@click.option(
    "--board", required=True, help="icebreaker, upduino, ulx3s-25f, ulx3s-85f, file.py:Class, or one such as cortex-m4."
)
@folder_output_option
@click.option("--min-rate", type=float, help="The fewest images a second, with an FPGA's link included.")
@sure_accuracy_option
@goal_options
@baud_option
@data_options
@recipe_option
@click.option("--clauses", type=int, help="The most in all, even if there is room for more.")
@click.option("--images", default=100, help="How many test images to verify the design on.")
@mirror_option
@priors_option
@seed_option
@device_option
@threads_option
def fit(console: Console, data: Path, board: str, output: Path, reading: Reading, **options: Any) -> Report:
    """From labelled pictures to a verified design for a board.

    It trains, keeps the most accurate model that fits, verifies it, builds it and explains it. The same command
    resumes an interrupted run.
    """
    from .. import pipeline

    with resumable(console):
        return pipeline.fit(data, board, output, quiet=console.quiet, **reading, **options)
