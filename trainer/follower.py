"""Follows a run's jobs: saves their checkpoints, keeps their curves, and freezes each when it is done."""

import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from clausewright import Composite, Specialist, Split
from clausewright.console import Console
from clausewright.parallel import Progress
from clausewright.protection import OverwriteError

from .checkpoints import Checkpoints
from .curves import write_curves
from .job import Checkpoint, EpochReport, Job, spread_sample
from .pools import Pool

_RANGE_IMAGES = 4096
_PLOT_SECONDS = 60


class Follower:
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
