"""`clausewright tune`"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from clausewright import load_dataset
from clausewright.console import Console
from clausewright.evaluation import describe_interval

from ..command import Report, check_output, command
from ..options.common import PATH, data_argument
from ..options.data import Reading, data_options
from ..options.learning import hold_out_option, job_options, priors_option
from ..steps.learning import resumable, with_test
from ..text import table


@command
@data_argument
@click.option("-o", "--output", type=PATH, required=True, help="The recipe to write, as TOML.")
@click.option("--recipe", help="A TOML file or a built-in name.  [default: thermometer; for a table, table]")
@click.option("--trials", default=50, help="For each specialist.")
@click.option("--epochs", default=5, help="For each trial.")
@click.option(
    "--validation",
    type=float,
    help="The share to score trials on, if DATA has no validation split.  [default: 0.1]",
)
@priors_option
@job_options
@hold_out_option
@data_options
def tune(
    console: Console, data: Path, output: Path, recipe: str | None, hold_out: bool, reading: Reading, **options: Any
) -> Report:
    """Search for better settings, and write them as a recipe.

    The same command resumes an interrupted search, and more trials extend a finished one.
    """
    from clausewright import trainer

    check_output(output, data)
    dataset = load_dataset(data, **reading)
    dataset = with_test(dataset, console) if hold_out else dataset  # so that `train`'s test images choose nothing
    with resumable(console):
        tuning = trainer.tune(dataset, recipe, output=output, quiet=console.quiet, **options)
    rows = [
        (
            result.name,
            ", ".join(
                f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
                for key, value in result.settings.items()
            ),
            f"{result.accuracy:.2%}",
            describe_interval(result.interval),
            str(result.trials),
            str(result.pruned),
        )
        for result in tuning.specialists
    ]
    fields = {
        "recipe": output,
        "storage": tuning.storage,
        "images": tuning.validation_images,
        "accuracy": max(result.accuracy for result in tuning.specialists),
        "baseline_accuracy": tuning.baseline_accuracy,
        "specialists": [asdict(result) for result in tuning.specialists],
    }
    header = "Specialist", "Best settings", "Validation", "95% interval", "Trials", "Pruned"
    measured = (
        f"These were measured on {tuning.validation_images:,} validation images, where always guessing scores "
        f"{tuning.baseline_accuracy:.1%}. The settings were chosen on them too, so expect less on new ones."
    )
    saved = f"Saved {output}, and the study in {tuning.storage}."
    return Report(fields, [*table(header, rows, text_columns=2), "", measured, saved])
