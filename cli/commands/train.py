"""`clausewright train`"""

from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from clausewright import load_dataset
from clausewright.console import Console
from clausewright.errors import naming
from clausewright.margins import check_goal, fit_margin

from ..command import Report, check_output, command
from ..options.common import data_argument, model_output_option
from ..options.data import Reading, data_options
from ..options.learning import (
    hold_out_option,
    job_options,
    mirror_option,
    priors_option,
    recipe_option,
    sure_accuracy_option,
)
from ..steps.coverage import coverage_report
from ..steps.learning import resumable, with_test, with_validation
from ..steps.scoring import score_report


@command
@data_argument
@model_output_option
@recipe_option
@click.option("--clauses", type=int, help="In all: the size to compress to.  [default: the recipe's]")
@mirror_option
@priors_option
@click.option("--epochs", type=int, help="For each specialist.  [default: the recipe's]")
@job_options
@click.option("--curve-images", default=1024, help="Images of each split on which learning curves are measured.")
@click.option("--keep-checkpoints", is_flag=True, help="Keep them at the end, so that more epochs can follow.")
@sure_accuracy_option
@hold_out_option
@data_options
def train(
    console: Console,
    data: Path,
    output: Path,
    recipe: str | None,
    sure_accuracy: float | None,
    hold_out: bool,
    reading: Reading,
    **options: Any,
) -> Report:
    """Train a composite. The same command resumes an interrupted run."""
    from clausewright import trainer
    from clausewright.trainer.curves import curve_paths, size_paths

    check_output(output, data, beside=("curves", "sizes", "coverage"))
    if sure_accuracy is not None:
        check_goal(sure_accuracy, None)
    dataset = load_dataset(data, **reading)
    dataset = with_test(dataset, console) if hold_out else dataset
    dataset = dataset if sure_accuracy is None else with_validation(dataset, console)
    with resumable(console):
        training = trainer.train(dataset, recipe, output=output, quiet=console.quiet, **options)
    curves = curve_paths(output, "curves") + (size_paths(output) if training.sizes else ())
    model, unsure = training.model, Report({}, [])
    if sure_accuracy is not None and dataset.validation:
        with naming(f"{output} is saved with no margin"):
            model = fit_margin(model, dataset.validation, accuracy=sure_accuracy, threads=options["threads"])
        model.save(output)
        unsure = coverage_report(model, dataset, output, options["threads"])
    scores = score_report(model, dataset, options["threads"], console, sure_accuracy=sure_accuracy)
    fields = {
        "model": output,
        "curves": curves,
        "device": training.device,
        "augmentation": to_builtins(training.augmentation),
        "sizes": to_builtins(training.sizes),
        "train_images_per_second": training.images_per_second,
    }
    return Report(
        scores.fields | unsure.fields | fields,
        [
            *scores.lines,
            *unsure.lines,
            f"Augmentation: {training.augmentation.describe()}.",
            f"Trained in {training.seconds:,.1f} s on {training.device}, "
            f"at {training.images_per_second:,.0f} images a second.",
            f"Saved {output}, with curves in {', '.join(path.name for path in curves)}.",
        ],
    )
