"""Trains a recipe's specialists, and makes a composite of them by a vote or by compression."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from clausewright import Composite, Dataset, Split
from clausewright.atomic import PathLike, atomic_file
from clausewright.console import Console
from clausewright.errors import require
from clausewright.voting import team

from .augmentation import Augmentation, as_augmentation
from .balance import Priors
from .checkpoints import open_checkpoints
from .compression.running import Run
from .compression.sizes import SizePoint, write_sizes
from .curves import write_curves
from .devices import local_worker
from .follower import Follower
from .job import EpochReport, Job, JobData, as_dataset, check_classes, spread_sample, training_split
from .kept import KeptMachines
from .memory import check_can_compress
from .pools import open_pool
from .recipe import RecipeLike
from .recipe_choice import recipe_for
from .settling import settle_recipe


@dataclass(frozen=True)
class Training:
    model: Composite
    curve: tuple[EpochReport, ...]
    device: str
    seconds: float
    images_per_second: float
    """Images learned from in this call, over all epochs and specialists, for each of `seconds`."""
    sizes: tuple[SizePoint, ...]
    """Accuracy against size, if the recipe compresses."""
    augmentation: Augmentation
    """That of the compression, or else of the first specialist."""


def train(
    data: Dataset | Split,
    recipe: RecipeLike | None = None,
    *,
    output: PathLike | None = None,
    epochs: int | None = None,
    clauses_per_class: int | None = None,
    clauses: int | None = None,
    mirror: bool | None = None,
    priors: Priors | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    ray: str | None = None,
    curve_images: int = 1024,
    keep_checkpoints: bool = False,
    kept: KeptMachines | None = None,
    quiet: bool = False,
) -> Training:
    """Trains on `data`'s training split. A validation split chooses the augmentation. A test split only reports.

    `clauses` is a total to compress to, and `mirror` says whether augmentation may mirror the images. `priors`
    replaces the recipe's.

    With `output`, the model is saved there, the curves beside it, and the same call resumes after any
    interruption. The model is the same, bit for bit, whatever `device`, `threads` and `ray` are.

    `kept` takes the automata instead, for the estimators to go on from. Only the last epoch is then measured.
    """
    started, console = time.perf_counter(), Console(quiet)
    data, split = as_dataset(data), training_split(data)
    require(curve_images >= 1, f"curve_images is {curve_images}; use 1 or more")
    require(output is None or kept is None, "checkpoints go either beside output or into kept; give only one")
    require(output is not None or not keep_checkpoints, "keep_checkpoints has no effect without an output; give one")
    check_classes(split)
    chosen = recipe_for(recipe, split).with_priors(priors)
    chosen = chosen.adjusted(epochs=epochs, clauses_per_class=clauses_per_class)
    if clauses is not None:
        chosen = chosen.compressing(clauses=clauses)
    planned = [Job.plan(specialist, split, seed) for specialist in chosen.specialists]
    # A cluster's GPUs need not be on this host.
    worker = local_worker("auto" if ray and device == "cuda" else device, threads)
    unseen = data.without_repeats(data.provenance)
    test, validation = unseen.test, unseen.validation
    samples = spread_sample(split, curve_images), spread_sample(test, curve_images) if test else None
    shared = JobData(split, *samples, curves=kept is None)

    with ExitStack() as stack:
        pool = stack.enter_context(open_pool(shared, device, threads, ray))
        for job in planned:
            pool.check(job)
        if chosen.compress:
            longest = [job.layout.list_capacity(job.recipe.most_literals(job.geometry.literals)) for job in planned]
            banks = [(job.geometry, job.clause_count, most) for job, most in zip(planned, longest, strict=True)]
            check_can_compress([job.view for job in planned], banks, chosen.compress.clauses, split, worker)
        path = None if output is None else Path(output)
        # A job on a cluster needs its checkpoints even when nothing is to be kept.
        place = path or (ray and Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model")
        checkpoints = stack.enter_context(open_checkpoints(place, split)) if place else None
        chosen = settle_recipe(chosen, split, validation, mirror, worker, seed, console)
        specialists = chosen.specialists
        planned = [replace(job, recipe=specialist) for job, specialist in zip(planned, specialists, strict=True)]
        done = {job.recipe.name: checkpoints.epochs_done(job) if checkpoints else 0 for job in planned}
        left = {job.recipe.name: (job.recipe.epochs - done[job.recipe.name]) * job.images_per_epoch for job in planned}
        console.say(f"Training on {pool.description}.")
        if any(done.values()):
            console.say(f"Resuming: {sum(done.values())} of {sum(s.epochs for s in specialists)} epochs are done.")

        with console.bar("Training", sum(left.values())) as progress:
            follower = Follower(pool, split, kept or checkpoints, path, list(done), threads, console, progress)
            # The longest start first, so that the pool stays full to the end.
            queue = sorted(planned, key=lambda job: -left[job.recipe.name] * job.clause_count)
            by_name = {specialist.name: specialist for specialist in pool.map(follower.specialist, queue)}
        model = team(split.image_shape, split.class_names, [by_name[name] for name in done])
        model = replace(model, preparation=split.preparation, provenance=data.provenance)
        if kept:
            kept.vote = model
        sizes: tuple[SizePoint, ...] = ()
        run = chosen.compress and Run(model, unseen, chosen.compress, worker, seed, checkpoints, console)
        if run:
            model, sizes = run.finish(tail=False)
        if path and checkpoints:
            with atomic_file(path) as unfinished:
                model.save(unfinished)
                if sizes:
                    write_sizes(sizes, unfinished)
                write_curves(follower.curve(), unfinished)
            if not keep_checkpoints:
                for job in planned:
                    checkpoints.discard(job)
            if run:
                run.discard_checkpoint()
    seconds = time.perf_counter() - started
    augmentation = as_augmentation((chosen.compress or specialists[0]).augment)
    return Training(model, follower.curve(), pool.device, seconds, sum(left.values()) / seconds, sizes, augmentation)
