"""`clausewright margin`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from clausewright import Composite, Dataset, load_dataset
from clausewright.console import Console
from clausewright.errors import naming, require
from clausewright.margins import check_goal, fit_margin

from ..command import Report, check_output, command
from ..options.common import data_argument, model_argument, model_output_option, threads_option
from ..steps.coverage import coverage_report
from ..steps.scoring import score_report


@command
@model_argument
@data_argument
@model_output_option
@click.option("--accuracy", type=float, help="Take the least margin whose answers are this accurate, such as 0.99.")
@click.option("--coverage", type=float, help="Take the greatest margin that still answers this share, such as 0.9.")
@click.option("--value", type=int, help="Take this margin. 0 removes it.")
@threads_option
def margin(
    console: Console, model_path: Path, data: Path, output: Path, value: int | None, threads: int | None, **goal: Any
) -> Report:
    """Let a model say "unsure" when no class leads by a margin.

    The margin is fitted on DATA's validation split, or on all of a DATA that is new to the model and not split.
    Otherwise it takes half of the test split, and the other half reports.
    """
    check_output(output, data, beside=["coverage"])
    given = [each for each in (value, *goal.values()) if each is not None]
    require(len(given) == 1, "give one of --accuracy, --coverage and --value")
    if value is None:
        check_goal(**goal)
    model = replace(Composite.load(model_path), margin=value or 0)
    dataset = load_dataset(data, like=model, console=console)
    if value is None:
        dataset = _with_validation(model, dataset, console)
        assert dataset.validation
        model = fit_margin(model, dataset.validation, threads=threads, **goal)
    elif not (dataset.test or dataset.validation):
        dataset = Dataset(None, dataset.train)
    scores = score_report(model, dataset, threads, console, sure_accuracy=goal["accuracy"], coverage=goal["coverage"])
    curves = coverage_report(model, dataset, output, threads)
    model.save(output)
    return Report(scores.fields | curves.fields | {"model": output}, [*scores.lines, *curves.lines, f"Saved {output}."])


def _with_validation(model: Composite, dataset: Dataset, console: Console) -> Dataset:
    if dataset.validation:
        return dataset
    if not dataset.test:
        return Dataset(dataset.train, None, dataset.train)
    with naming("there is no validation split, and the test split cannot be halved for one"):
        require(unseen := model.unseen(dataset.test), "the model has seen all of it; give other labelled data")
        test, validation = unseen.hold_out(0.5)
    console.say(
        f"The data has no validation split, so {len(validation):,} of its {len(unseen):,} test {test.noun} choose "
        "the margin, and will no longer test this model."
    )
    return Dataset(dataset.train, test, validation)
