"""Trains a recipe's specialists and freezes them into a composite."""

import tempfile
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from clausewright import Composite, Dataset, Specialist, Split
from clausewright.atomic import PathLike
from clausewright.console import Console
from clausewright.errors import require
from clausewright.parallel import Progress
from clausewright.voting import team

from . import job as jobs
from .checkpoints import Checkpoints, open_checkpoints
from .curves import write_curves
from .job import Checkpoint, EpochReport, Job, JobData, spread_sample
from .pools import Pool, open_pool
from .recipe import RecipeLike, load_recipe

_RANGE_IMAGES = 4096


@dataclass(frozen=True)
class Training:
    model: Composite
    curve: tuple[EpochReport, ...]
    device: str
    seconds: float
    images_per_second: float
    """Images learned from in this call, over all epochs and specialists, for each of `seconds`."""


def training_split(data: Dataset | Split) -> Split:
    split = data if isinstance(data, Split) else getattr(data, "train", None)
    require(isinstance(data, Split | Dataset), "give a Dataset or a Split: see load_dataset and Split.from_arrays")
    require(split is not None, "this data set has only a test split; add training images")
    assert isinstance(split, Split)
    return split


def train(
    data: Dataset | Split,
    recipe: RecipeLike = "starter",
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
    specialists = load_recipe(recipe).adjusted(epochs=epochs, clauses_per_class=clauses_per_class).specialists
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
        run = _Run(pool, split, checkpoints, path, list(done), threads, console, progress)
        # The longest start first, so that the pool stays full to the end.
        finished = pool.map(run.specialist, sorted(planned, key=lambda job: -left[job.recipe.name] * job.clause_count))
        by_name = {specialist.name: specialist for specialist in finished}
        model = team(split.image_shape, split.class_names, [by_name[name] for name in done])
        if path and checkpoints:
            model.save(path)
            write_curves(run.curve(), path)
            for job in [] if keep_checkpoints else planned:
                checkpoints.discard(job)
    seconds = time.perf_counter() - started
    return Training(model, run.curve(), pool.device, seconds, sum(left.values()) / seconds)


class _Run:
    """Follows each job: saves its checkpoints, keeps its curve, and freezes it when it is done."""

    def __init__(
        self,
        pool: Pool,
        train: Split,
        checkpoints: Checkpoints | None,
        output: Path | None,
        names: list[str],
        threads: int | None,
        console: Console,
        progress: Progress,
    ) -> None:
        self._pool, self._checkpoints, self._output, self._threads = pool, checkpoints, output, threads
        self._console, self._progress = console, progress
        self._range_sample = spread_sample(train, _RANGE_IMAGES)
        self._curves: dict[str, tuple[EpochReport, ...]] = dict.fromkeys(names, ())
        self._plotting, self._plotted = threading.Lock(), time.monotonic()

    def curve(self) -> tuple[EpochReport, ...]:
        return tuple(report for curve in self._curves.values() for report in curve)

    def specialist(self, job: Job) -> Specialist:
        checkpoints = self._checkpoints
        with closing(
            self._pool.run(job, lambda: checkpoints.load(job) if checkpoints else None, self._progress)
        ) as events:
            for event in events:
                if isinstance(event, Checkpoint):
                    self._keep(job, event)
                    if event.epochs == job.recipe.epochs:
                        return self._finish(job, event)
        raise AssertionError("a job ends with a checkpoint of its last epoch")

    def _keep(self, job: Job, checkpoint: Checkpoint) -> None:
        if self._checkpoints and checkpoint.epochs > self._checkpoints.epochs_done(job):
            self._checkpoints.save(job, checkpoint)
        self._curves[job.recipe.name] = checkpoint.curve
        with self._plotting:
            if self._output and time.monotonic() - self._plotted >= jobs.CHECKPOINT_SECONDS:
                write_curves(self.curve(), self._output)
                self._plotted = time.monotonic()

    def _finish(self, job: Job, checkpoint: Checkpoint) -> Specialist:
        specialist, sample, last = (
            job.freeze(checkpoint.automata, checkpoint.weights),
            self._range_sample,
            checkpoint.curve[-1],
        )
        alone = Composite(sample.image_shape, sample.class_names, (specialist,))
        sums = alone.class_sums(sample.images, threads=self._threads)
        self._console.say(
            f"{specialist.name}: {last.epoch} epochs, {last.train_accuracy:.1%} of training images right."
        )
        return replace(specialist, sum_range=int(sums.max() - sums.min()))
