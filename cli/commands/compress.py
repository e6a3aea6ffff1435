"""`clausewright compress`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import to_builtins

from clausewright import Composite, load_dataset
from clausewright.console import Console

from ..command import Report, check_output, command
from ..goals import GOAL_OPTIONS, goal_for
from ..options.boards import goal_options
from ..options.common import (
    data_argument,
    device_option,
    model_argument,
    model_output_option,
    refuse_options,
    threads_option,
)
from ..options.learning import mirror_option, priors_option, seed_option
from ..steps.learning import resumable
from ..steps.scoring import score_report
from ..text import table

if TYPE_CHECKING:
    from clausewright.trainer.curves import SizePoint


@command
@model_argument
@data_argument
@model_output_option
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
@priors_option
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
    from clausewright.trainer.curves import size_paths

    check_output(output, data, beside=["sizes"])
    settings = {name: value for name, value in options.items() if value is not None}
    if exact:
        refuse_options("has no effect with --exact, which changes no class sum", *options, "seed", "device")
    elif options["mirror"] is False or (options["augment"] == "none" and not options["mirror"]):
        refuse_options("needs mirroring, which is off", "twins")
    goal = goal_for(**{name: settings.pop(name) for name in GOAL_OPTIONS if name in settings})
    model = Composite.load(model_path)
    dataset = load_dataset(data, like=model, console=console)
    if dataset.train and dataset.train.is_table:
        refuse_options("needs mirroring, which is not for a table", "twins")
    if exact:
        simpler = trainer.simplify(model)
        scores = score_report(simpler, dataset, threads, console)
        simpler.save(output)
        removed = f"Removed {model.clause_count - simpler.clause_count:,} of {model.clause_count:,} clauses."
        return Report(scores.fields | {"model": output}, [*scores.lines, removed, f"Saved {output}."])
    settings |= {"output": output, "target": goal and goal.target, "seed": seed, "device": device, "threads": threads}
    with resumable(console):
        result = trainer.compress(model, dataset, quiet=console.quiet, **settings)
    kept = goal.report(result.model, result.selection) if goal and result.selection else Report({}, [])
    scores, curves = score_report(result.model, dataset, threads, console), size_paths(output)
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
            *_size_table(result.sizes),
            "",
            *scores.lines,
            *([""] if goal else []),
            *kept.lines,
            *["The class sums have changed, so the margin is gone; fit another with `margin`."] * bool(model.margin),
            f"Augmentation: {result.augmentation.describe()}.",
            f"Compressed in {result.seconds:,.1f} s on {result.device}.",
            f"Saved {output}, with the curve in {curves.table.name} and {curves.plot.name}.",
        ],
    )


def _size_table(points: Sequence["SizePoint"]) -> list[str]:
    rows = [
        (
            f"{point.clauses:,}",
            f"{point.literals / point.clauses:.1f}",
            *("" if score is None else f"{score:.2%}" for score in (point.train_accuracy, point.test_accuracy)),
        )
        for point in points
    ]
    return table(("Clauses", "Literals", "Training", "Test"), rows, text_columns=0)
