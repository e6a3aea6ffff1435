"""Trains a recipe's specialists and freezes them into a composite."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from clausewright import ClausewrightError, Composite, Dataset, Split
from clausewright.atomic import PathLike
from clausewright.console import Console
from clausewright.errors import require
from clausewright.voting import team

from .checkpoints import open_checkpoints
from .curves import write_curves
from .follower import Follower
from .job import EpochReport, Job, JobData, spread_sample
from .pools import open_pool
from .recipe import RecipeLike, default_recipe, load_recipe


@dataclass(frozen=True)
class Training:
    model: Composite
    curve: tuple[EpochReport, ...]
    device: str
    seconds: float
    images_per_second: float
    """Images learned from in this call, over all epochs and specialists, for each of `seconds`."""


def training_split(data: Dataset | Split) -> Split:
    require(isinstance(data, Split | Dataset), "give a Dataset or a Split: see load_dataset and Split.from_arrays")
    split = data if isinstance(data, Split) else data.train
    if split is None:
        raise ClausewrightError("this data set has only a test split; add training images")
    return split


def train(
    data: Dataset | Split,
    recipe: RecipeLike | None = None,
    *,
    output: PathLike | None = None,
    epochs: int | None = None,
    clauses_per_class: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    ray: str | None = None,
    curve_images: int = 1024,
    keep_checkpoints: bool = False,
    quiet: bool = False,
) -> Training:
    """Trains on `data`'s training split. Its test split is used only to report learning curves.

    With `output`, the model is saved there, the curves beside it, and the same call resumes after any
    interruption. The model is the same, bit for bit, whatever `device`, `threads` and `ray` are.
    """
    started, console = time.perf_counter(), Console(quiet)
    split, test = training_split(data), data.test if isinstance(data, Dataset) else None
    require(curve_images >= 1, f"curve_images is {curve_images}; use 1 or more")
    chosen = default_recipe(split.image_shape) if recipe is None else load_recipe(recipe)
    specialists = chosen.adjusted(epochs=epochs, clauses_per_class=clauses_per_class).specialists
    planned = [Job.plan(specialist, split, seed) for specialist in specialists]
    shared = JobData(split, spread_sample(split, curve_images), spread_sample(test, curve_images) if test else None)

    with ExitStack() as stack:
        pool = stack.enter_context(open_pool(shared, device, threads, ray))
        for job in planned:
            pool.check(job)
        path = None if output is None else Path(output)
        # A job on a cluster needs its checkpoints even when nothing is to be kept.
        place = path or (ray and Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model")
        checkpoints = stack.enter_context(open_checkpoints(place, split)) if place else None
        done = {job.recipe.name: checkpoints.epochs_done(job) if checkpoints else 0 for job in planned}
        left = {job.recipe.name: (job.recipe.epochs - done[job.recipe.name]) * job.images_per_epoch for job in planned}
        console.say(f"Training on {pool.description}.")
        if any(done.values()):
            console.say(f"Resuming: {sum(done.values())} of {sum(s.epochs for s in specialists)} epochs are done.")

        progress = stack.enter_context(console.bar("Training", sum(left.values())))
        follower = Follower(pool, split, checkpoints, path, list(done), threads, console, progress)
        # The longest start first, so that the pool stays full to the end.
        queue = sorted(planned, key=lambda job: -left[job.recipe.name] * job.clause_count)
        by_name = {specialist.name: specialist for specialist in pool.map(follower.specialist, queue)}
        model = team(split.image_shape, split.class_names, [by_name[name] for name in done])
        if path and checkpoints:
            model.save(path)
            write_curves(follower.curve(), path)
            if not keep_checkpoints:
                for job in planned:
                    checkpoints.discard(job)
    seconds = time.perf_counter() - started
    return Training(model, follower.curve(), pool.device, seconds, sum(left.values()) / seconds)
