"""Commands that learn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from clausewright import evaluate, load_dataset
from clausewright.console import Console

from .command import PATH, Report, check_not_input, command, data_argument, device_option, threads_option
from .reports import evaluation_report, table


def _job_options(function: Callable[..., Report]) -> Callable[..., Report]:
    options = (
        click.option("--clauses-per-class", type=int, help="For each specialist; T is scaled in proportion."),
        click.option("--seed", default=0, help="The same seed gives the same result on any device."),
        device_option,
        threads_option,
        click.option("--ray", metavar="ADDRESS", help="Run the jobs on this Ray cluster: HOST:PORT, or auto."),
    )
    for option in reversed(options):
        function = option(function)
    return function


@contextmanager
def _resumable(console: Console) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        console.say("The same command will go on from the last checkpoint.")
        raise


@command
@data_argument
@click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")
@click.option("--recipe", help="A TOML file, or starter (the default), thermometer, paper, mnist, noisy-xor or demo.")
@click.option("--epochs", type=int, help="For each specialist.  [default: the recipe's]")
@_job_options
@click.option("--curve-images", default=1024, help="Images of each split on which learning curves are measured.")
@click.option("--keep-checkpoints", is_flag=True, help="Keep them at the end, so that more epochs can follow.")
def train(console: Console, data: Path, output: Path, recipe: str | None, **options: Any) -> Report:
    """Train a composite. The same command resumes an interrupted run."""
    from clausewright import trainer
    from clausewright.trainer.curves import curve_paths

    check_not_input(output, data, recipe)
    dataset = load_dataset(data)
    with _resumable(console):
        training = trainer.train(dataset, recipe, output=output, quiet=console.quiet, **options)
    model, curves = training.model, curve_paths(output)
    scores = Report({"clauses": model.clause_count}, [f"{data} has no test split, so there is no accuracy to report."])
    if dataset.test:
        with console.bar("Evaluating", len(dataset.test)) as progress:
            evaluation = evaluate(model, dataset.test, threads=options["threads"], progress=progress)
        scores = evaluation_report(evaluation, "test images")
    fields = {
        "model": output,
        "curves": curves,
        "device": training.device,
        "train_images_per_second": training.images_per_second,
    }
    return Report(
        scores.fields | fields,
        [
            *scores.lines,
            f"Trained in {training.seconds:,.1f} s on {training.device}, "
            f"at {training.images_per_second:,.0f} images a second.",
            f"Saved {output}, with learning curves in {curves[0].name} and {curves[1].name}.",
        ],
    )


@command
@data_argument
@click.option("-o", "--output", type=PATH, required=True, help="The recipe to write, as TOML.")
@click.option("--recipe", default="thermometer", help="The specialists to tune: a TOML file or a built-in name.")
@click.option("--trials", default=50, help="For each specialist.")
@click.option("--epochs", default=5, help="For each trial.")
@click.option("--validation", default=0.1, help="The fraction of training images on which trials are scored.")
@_job_options
def tune(console: Console, data: Path, output: Path, recipe: str, **options: Any) -> Report:
    """Search for better settings, and write them as a recipe.

    The same command resumes an interrupted search, and more trials extend a finished one.
    """
    from clausewright import trainer

    check_not_input(output, data, recipe)
    dataset = load_dataset(data)
    with _resumable(console):
        tuning = trainer.tune(dataset, recipe, output=output, quiet=console.quiet, **options)
    rows = [
        (
            result.name,
            ", ".join(
                f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
                for key, value in result.settings.items()
            ),
            f"{result.accuracy:.2%}",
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
        "specialists": [asdict(result) for result in tuning.specialists],
    }
    header = "Specialist", "Best settings", "Validation", "Trials", "Pruned"
    return Report(
        fields,
        [*table(header, rows, text_columns=2), "", f"Saved {output}, and the study in {tuning.storage}."],
    )
