"""Commands that learn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from clausewright import Composite, Dataset, evaluate, load_dataset
from clausewright.console import Console
from clausewright.errors import naming, require
from clausewright.margins import check_goal, fit_margin

from .command import (
    PATH,
    Report,
    check_output,
    command,
    data_argument,
    device_option,
    model_argument,
    threads_option,
)
from .data_options import data_options
from .goals import GOAL_OPTIONS, goal_for, goal_options
from .margins import coverage_report, sure_accuracy_option, with_validation
from .reports import evaluation_report, size_table, table

Reading = dict[str, Any]

seed_option = click.option("--seed", default=0, help="The same seed gives the same result on any device.")
mirror_option = click.option(
    "--mirror/--no-mirror", default=None, help="Whether images may be mirrored.  [default: tried on validation images]"
)


_hold_out_option = click.option(
    "--hold-out/--no-hold-out", default=True, help="Whether to hold out a test split, if DATA has none."
)
recipe_option = click.option(
    "--recipe",
    help="A TOML file, or compact, best, table, starter, thermometer, paper, mnist, noisy-xor or demo.  "
    "[default: compact; for a table, table]",
)


def _job_options(function: Callable[..., Report]) -> Callable[..., Report]:
    options = (
        click.option("--clauses-per-class", type=int, help="For each specialist; T is scaled in proportion."),
        seed_option,
        device_option,
        threads_option,
        click.option("--ray", metavar="ADDRESS", help="Run the jobs on this Ray cluster: HOST:PORT, or auto."),
    )
    for option in reversed(options):
        function = option(function)
    return function


@contextmanager
def resumable(console: Console) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        console.say("The same command will go on from the last checkpoint.")
        raise


def with_test(dataset: Dataset, console: Console) -> Dataset:
    divided = dataset.with_test()
    if divided.test and not dataset.test:
        console.say(f"The data has no test split, so {len(divided.test):,} of its images are held out as one.")
    return divided


@command
@data_argument
@click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")
@recipe_option
@click.option("--clauses", type=int, help="In all: the size to compress to.  [default: the recipe's]")
@mirror_option
@click.option("--epochs", type=int, help="For each specialist.  [default: the recipe's]")
@_job_options
@click.option("--curve-images", default=1024, help="Images of each split on which learning curves are measured.")
@click.option("--keep-checkpoints", is_flag=True, help="Keep them at the end, so that more epochs can follow.")
@sure_accuracy_option
@_hold_out_option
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
    from clausewright.trainer.compression.sizes import size_paths
    from clausewright.trainer.curves import curve_paths

    check_output(output, data, beside=("curves", "sizes", "coverage"))
    if sure_accuracy is not None:
        check_goal(sure_accuracy, None)
    dataset = load_dataset(data, **reading)
    dataset = with_test(dataset, console) if hold_out else dataset
    dataset = dataset if sure_accuracy is None else with_validation(dataset, console)
    with resumable(console):
        training = trainer.train(dataset, recipe, output=output, quiet=console.quiet, **options)
    curves = curve_paths(output) + (size_paths(output) if training.sizes else ())
    model, unsure = training.model, Report({}, [])
    if sure_accuracy is not None and dataset.validation:
        with naming(f"{output} is saved with no margin"):
            model = fit_margin(model, dataset.validation, accuracy=sure_accuracy, threads=options["threads"])
        model.save(output)
        unsure = coverage_report(model, dataset, output, options["threads"])
    scores = test_report(model, dataset, options["threads"], console)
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


@command
@model_argument
@data_argument
@click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")
@click.option("--clauses", type=int, help="The most in all.  [default: as many as MODEL has, or as fit the board]")
@click.option("--board", help="Keep the views, planes and clauses that do best on this board, named as for build.")
@goal_options
@click.option("--min-rate", type=float, help="The fewest images a second that the core or the C may classify.")
@click.option("--bits", type=int, help="Of a weight, 2 to 8.  [default: 4]")
@click.option("--literals", type=int, help="The most in a clause.  [default: 12]")
@click.option("--rounds", type=int, help="Of pruning and refining. More take longer, and do better.  [default: 16]")
@click.option("--refine/--no-refine", default=None, help="Whether to search for better literals.  [default: yes]")
@click.option("--twins", is_flag=True, default=None, help="Make half of the clauses mirror images, if mirroring is on.")
@click.option("--augment", type=click.Choice(["auto", "none"]), help="Whether to vary the images.  [default: auto]")
@mirror_option
@click.option(
    "--priors",
    type=click.Choice(["equal", "data"]),
    help="Whether classes are equally likely, or as likely as in DATA.  [default: equal]",
)
@click.option("--exact", is_flag=True, help="Remove only what changes no class sum. DATA then gives just the accuracy.")
@seed_option
@device_option
@threads_option
def compress(
    console: Console,
    model_path: Path,
    data: Path,
    output: Path,
    exact: bool,
    seed: int,
    device: str,
    threads: int | None,
    **options: Any,
) -> Report:
    """Refit, prune, refine and quantise a model. The same command resumes an interrupted run."""
    from clausewright import trainer
    from clausewright.trainer.compression.sizes import size_paths

    check_output(output, data, beside=["sizes"])
    settings = {name: value for name, value in options.items() if value is not None}
    for name, value in settings.items():
        option = "no-" * (value is False) + name.replace("_", "-")
        require(not exact, f"--exact changes no class sum, so it cannot take --{option}")
    goal = goal_for(**{name: settings.pop(name) for name in GOAL_OPTIONS if name in settings})
    model = Composite.load(model_path)
    dataset = load_dataset(data, like=model, console=console)
    if exact:
        simpler = trainer.simplify(model)
        scores = test_report(simpler, dataset, threads, console)
        simpler.save(output)
        removed = f"Removed {model.clause_count - simpler.clause_count:,} of {model.clause_count:,} clauses."
        return Report(scores.fields | {"model": output}, [*scores.lines, removed, f"Saved {output}."])
    settings |= {"output": output, "target": goal and goal.target, "seed": seed, "device": device, "threads": threads}
    with resumable(console):
        result = trainer.compress(model, dataset, quiet=console.quiet, **settings)
    kept = goal.report(result.model, result.selection) if goal and result.selection else Report({}, [])
    scores, curves = test_report(result.model, dataset, threads, console), size_paths(output)
    fields = {
        "model": output,
        "curves": curves,
        "device": result.device,
        "augmentation": to_builtins(result.augmentation),
        "sizes": to_builtins(result.sizes),
    }
    return Report(
        scores.fields | kept.fields | fields,
        [
            *size_table(result.sizes),
            "",
            *scores.lines,
            *([""] if goal else []),
            *kept.lines,
            *["The class sums have changed, so the margin is gone; fit another with `margin`."] * bool(model.margin),
            f"Augmentation: {result.augmentation.describe()}.",
            f"Compressed in {result.seconds:,.1f} s on {result.device}.",
            f"Saved {output}, with the curve in {curves[0].name} and {curves[1].name}.",
        ],
    )


def test_report(model: Composite, dataset: Dataset, threads: int | None, console: Console) -> Report:
    if not dataset.test:
        return Report(
            {"clauses": model.clause_count}, ["The data has no test split, so there is no accuracy to report."]
        )
    with console.bar("Evaluating", len(dataset.test)) as progress:
        images = "held-out images" if dataset.held_out_from else "test images"
        return evaluation_report(evaluate(model, dataset.test, threads=threads, progress=progress), images)


@command
@data_argument
@click.option("-o", "--output", type=PATH, required=True, help="The recipe to write, as TOML.")
@click.option("--recipe", help="A TOML file or a built-in name.  [default: thermometer; for a table, table]")
@click.option("--trials", default=50, help="For each specialist.")
@click.option("--epochs", default=5, help="For each trial.")
@click.option("--validation", default=0.1, help="The fraction of training images on which trials are scored.")
@_job_options
@_hold_out_option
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
