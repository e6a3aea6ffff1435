"""Keeps a run's machines in memory, so that they can go on learning from other images."""

from dataclasses import replace

from clausewright import Composite, Split
from clausewright.console import Console
from clausewright.parallel import no_progress
from clausewright.voting import team

from .checkpoints import Checkpoints
from .follower import Follower
from .job import Checkpoint, Job, JobData
from .pools import open_pool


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
        with open_pool(JobData(batch, batch[:1], None), device, threads, None) as pool:
            follower = Follower(pool, batch, self, None, names, threads, Console(quiet=True), no_progress)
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
