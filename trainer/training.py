"""Trains a recipe's specialists, and makes a composite of them by a vote or by compression."""

import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from clausewright import Composite, Dataset, Specialist, Split
from clausewright.atomic import PathLike, atomic_file
from clausewright.console import Console
from clausewright.errors import require
from clausewright.parallel import Progress, no_progress
from clausewright.protection import OverwriteError
from clausewright.voting import team

from .augmentation import Augmentation, as_augmentation
from .auto_augment import settle_recipe
from .checkpoints import Checkpoints, open_checkpoints
from .class_imbalance import Priors
from .compressor import Run
from .curves import SizePoint, write_curves, write_sizes
from .devices import local_worker
from .executors import Executor, open_executor
from .job import Checkpoint, EpochReport, Job, JobData, as_dataset, check_classes, spread_sample, training_split
from .memory import check_can_compress
from .recipe import RecipeLike, recipe_for

# MERGED follower: Follows a run's jobs: saves their checkpoints, keeps their curves, and freezes each when it is done.
_RANGE_IMAGES = 4096
_PLOT_SECONDS = 60


class JobMonitor:
    def __init__(
        self,
        pool: Executor,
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
        """Runs `job` to its end."""

        def resume() -> Checkpoint | None:
            return self._checkpoints.load(job) if self._checkpoints else None

        with closing(self._pool.run(job, resume, self._progress)) as events:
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
            if self._output and time.monotonic() - self._plotted >= _PLOT_SECONDS:
                with suppress(OverwriteError):  # the user has edited them, which is no reason to stop learning
                    write_curves(self.curve(), self._output)
                self._plotted = time.monotonic()

    def _finish(self, job: Job, checkpoint: Checkpoint) -> Specialist:
        specialist = job.freeze(checkpoint.automata, checkpoint.weights)
        sample, last = self._range_sample, checkpoint.curve[-1]
        alone = Composite(sample.image_shape, sample.class_names, (specialist,))
        sums = alone.class_sums(sample.images, threads=self._threads, progress=lambda _: self._pool.stop_if_asked())
        mean = ", as a mean over the classes" * job.balanced
        if last.train_accuracy is not None:  # a longer run may have left its checkpoint at an epoch with no score
            self._console.say(
                f"{specialist.name}: {last.train_accuracy:.1%} of training images right at epoch {last.epoch}{mean}."
            )
        return replace(specialist, sum_range=int(sums.max() - sums.min()))


# MERGED kept: Keeps a run's machines in memory, so that they can go on learning from other images.
class KeptMachines(Checkpoints):
    """`train` fills it."""

    vote: Composite
    """The machines as they stand, frozen and not compressed."""

    def __init__(self) -> None:
        self._saved: dict[str, tuple[Job, Checkpoint]] = {}

    def epochs_done(self, job: Job) -> int:
        return saved.epochs if (saved := self.load(job)) else 0

    def load(self, job: Job) -> Checkpoint | None:
        return self._saved[job.recipe.name][1] if job.recipe.name in self._saved else None

    def save(self, job: Job, checkpoint: Checkpoint) -> None:
        self._saved[job.recipe.name] = job, checkpoint

    def learn(self, batch: Split, device: str, threads: int | None) -> None:
        """One more epoch of every machine, on `batch`. The views and the augmentation stay as they were settled."""
        before = self.vote.specialists
        names = [specialist.name for specialist in before]
        saved = (self._saved[name] for name in names)
        jobs = [replace(job, recipe=job.recipe.changed(epochs=last.epochs + 1)) for job, last in saved]
        with open_executor(JobData(batch, batch[:1], None), device, threads, None) as pool:
            follower = JobMonitor(pool, batch, self, None, names, threads, Console(quiet=True), no_progress)
            after = pool.map(follower.specialist, jobs)
        # One batch may show only part of the range that sets a machine's say in the vote.
        ranged = [
            replace(new, sum_range=max(old.sum_range or 0, new.sum_range or 0))
            for old, new in zip(before, after, strict=True)
        ]
        specialists, record = team(batch.image_shape, batch.class_names, ranged).specialists, self.vote.provenance
        self.vote = replace(
            self.vote, specialists=specialists, provenance=record and record.with_images("learned", batch)
        )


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
        pool = stack.enter_context(open_executor(shared, device, threads, ray))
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
            follower = JobMonitor(pool, split, kept or checkpoints, path, list(done), threads, console, progress)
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
