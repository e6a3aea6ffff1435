"""From labelled data to a verified design for a board."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clausewright import (
    Camera,
    Clauses,
    ClausewrightError,
    Composite,
    Dataset,
    Geometry,
    Specialist,
    Split,
    load_dataset,
    make_view,
)
from clausewright.arrays import Bytes
from clausewright.atomic import PathLike
from clausewright.console import Console
from clausewright.datasets import load_inputs
from clausewright.errors import require
from clausewright.margins import check_goal, fit_margin
from clausewright.trainer.checkpoints import open_checkpoints
from clausewright.trainer.class_imbalance import Priors
from clausewright.trainer.curves import SizePoint
from clausewright.trainer.recipe import RecipeLike, recipe_for
from clausewright.trainer.sampling import check_classes, training_split

from ..command import Report
from ..goals import GOAL_OPTIONS, goal_for
from ..goals.goal import Goal, Made, ShortfallError
from ..options import check_image_count
from ..reports import data_name
from ..steps.learning import with_test, with_validation
from .outputs import MODEL_FILE, check_folder, publish, write_reports
from .stages import Stages

_ATTEMPTS = 5


def fit(
    data: PathLike | Dataset,
    board: str,
    folder: PathLike,
    *,
    recipe: RecipeLike | None = None,
    clauses: int | None = None,
    sure_accuracy: float | None = None,
    images: int = 100,
    mirror: bool | None = None,
    priors: Priors | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    quiet: bool = False,
    **options: Any,
) -> Report:
    """Splits, trains, compresses, verifies, builds and reports. The same call resumes after any interruption.

    The `options` are those of a board, `GOAL_OPTIONS`, and the keywords of `load_dataset`. The files in `folder`
    change only once all the new ones are ready.
    """
    console, folder = Console(quiet), Path(folder)
    goal = goal_for(board, **{name: options.pop(name) for name in GOAL_OPTIONS if name in options})
    assert goal
    goal = replace(goal, through_link=True, will_be_unsure=sure_accuracy is not None)
    check_image_count(images)
    check_folder(folder, goal)
    if sure_accuracy is not None:
        check_goal(sure_accuracy, None)
    dataset = with_test(_read(data, folder, console, options), console, seed)
    dataset = dataset if sure_accuracy is None else with_validation(dataset, console)
    split = training_split(dataset)
    check_classes(split)
    chosen = recipe_for(recipe, split).with_priors(priors)
    chosen.compressing(clauses=clauses)  # a bad count fails now
    goal.check_possible(_least_model(split), console)

    with open_checkpoints(folder / MODEL_FILE, split) as kept:
        stages = Stages(dataset, chosen, clauses, mirror, seed, device, threads, kept, console)
        pool, work = stages.pool(), kept.path_for("build").with_name("build")
        inputs = _inputs_to_verify(data, (dataset.test or split)[:images], pool)
        model, sizes, checked, made = _design(stages, pool, goal, sure_accuracy, inputs, work, folder)
        name = None if isinstance(data, Dataset) else data_name(Path(data))
        report = write_reports(model, sizes, dataset, name, checked, made, work, sure_accuracy, threads, console)
        return publish(report, work, folder)


def _read(data: PathLike | Dataset, folder: Path, console: Console, options: dict[str, Any]) -> Dataset:
    require(not folder.is_file(), f"{folder} is a file; name a folder to write in")
    if isinstance(data, Dataset):
        require(not options, f"{', '.join(options)} is for reading files, and this data has been read; leave it out")
        return data
    require(
        not folder.resolve().is_relative_to(Path(data).resolve()) or not Path(data).exists(),
        f"{folder} is inside the data, where its pictures would be taken for a class; choose another output",
    )
    options["console"] = console
    return load_dataset(data, **options)


def _inputs_to_verify(data: PathLike | Dataset, shown: Split, model: Composite) -> Bytes:
    """`shown` as a device would get it. A split keeps its rows of readings, but not a camera's frames."""
    if isinstance(model.capture, Camera) and not isinstance(data, Dataset):
        return load_inputs(data, model, len(shown))
    return shown.images if shown.table is None else model.device_input(shown.table)


def _least_model(split: Split) -> Composite:
    """One clause of one literal: what it cannot do on a board, no model of this data can."""
    view = make_view("threshold")
    geometry = Geometry(*view.output_shape(split.image_shape), 1, 1)
    clause = Clauses(geometry, np.array([0, 1]), np.array([0]), np.array([[0, 1, 0, 1]]))
    specialist = Specialist("least", view, clause, np.array([1]), np.array([0]))
    return Composite(split.image_shape, split.class_names, (specialist,), preparation=split.preparation)


def _design(
    stages: Stages, pool: Composite, asked: Goal, sure_accuracy: float | None, inputs: Bytes, work: Path, folder: Path
) -> tuple[Composite, list[SizePoint], Report, Made]:
    """Verifies before it builds, as that is the quicker, and no unverified bitstream then exists."""
    goal, console, failure = replace(asked, allowance=stages.allowance(asked)), stages.console, ""
    first = stages.compressed(pool, asked)
    for _ in range(_ATTEMPTS):
        # A more modest core may hold the same model.
        model, sizes = first if goal.target.fits(first[0]) else stages.compressed(pool, goal)
        if sure_accuracy is not None and stages.dataset.validation:
            model = fit_margin(model, stages.dataset.validation, accuracy=sure_accuracy, threads=stages.threads)
        checked = goal.verify(model, inputs, console)
        require(not checked.failed, f"the design differs from the model, so nothing was built: {checked.lines[0]}")
        shutil.rmtree(work, ignore_errors=True)
        try:
            return model, sizes, checked, goal.build(model, work, folder, console)
        except ShortfallError as error:
            goal, failure = replace(goal, allowance=error.allowance), str(error)
            stages.keep_allowance(asked, error.allowance)
            console.say(f"That build failed: {failure.partition(';')[0]}. Trying a more modest design.")
    raise ClausewrightError(
        f"{_ATTEMPTS} builds failed; run this again to go on with smaller ones. The last: {failure}"
    )
