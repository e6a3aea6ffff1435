"""A job trains one specialist. It depends on no other job, and can run on any worker."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from clausewright import Composite, Geometry, Specialist, Split
from clausewright.arrays import Images, Integers, Shape, Words
from clausewright.errors import naming, require
from clausewright.evaluation import plain_accuracy
from clausewright.limits import MAX_CLAUSES
from clausewright.parallel import Progress, batches
from clausewright.views import View

from .augmentation import UNCHANGED, Transforms, as_augmentation, mirrored
from .class_imbalance import balanced_indices, needs_balancing
from .devices import Worker
from .machine import Learner, Machine, MemoryLayout, frozen_clauses
from .randomness import Epoch, derive_seed
from .recipe import SpecialistRecipe
from .sampling import check_classes

CHECKPOINT_SECONDS = 60.0


class EpochReport(msgspec.Struct, frozen=True):
    """A point on a specialist's learning curve. Long runs measure accuracy in only some epochs."""

    specialist: str
    epoch: int
    seconds: float
    """The time that the kernel spent on this epoch."""
    train_accuracy: float | None = None
    held_out_accuracy: float | None = None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that is needed to go on: every random draw follows from the seed and the epoch's number."""

    curve: tuple[EpochReport, ...]
    automata: Words
    weights: Integers

    @property
    def epochs(self) -> int:
        return len(self.curve)


@dataclass(frozen=True, eq=False)
class JobData:
    """The images that all of a run's jobs share."""

    train: Split
    train_sample: Split
    held_out: Split | None
    """The learning curves are measured on these two."""
    curves: bool = True
    """If not, only the last epoch is measured."""


Event = EpochReport | Checkpoint
Resume = Callable[[], Checkpoint | None]
"""Gives a job's latest checkpoint. It is called only once there is memory for the job."""


@dataclass(frozen=True)
class Job:
    recipe: SpecialistRecipe
    view: View
    """Fitted to the training images."""
    geometry: Geometry
    classes: int
    images_per_epoch: int
    run_seed: int
    image_shape: Shape
    balanced: bool = False
    """Whether an epoch draws as many images of each class, and accuracy is the mean of the classes' own."""

    @staticmethod
    def plan(recipe: SpecialistRecipe, train: Split, seed: int) -> "Job":
        """Checks that `recipe` suits the images, so that a fault shows before any training."""
        classes = len(train.class_names)
        check_classes(train)
        with naming(f"specialist {recipe.name!r}"):
            require(
                classes * recipe.clauses_per_class <= MAX_CLAUSES,
                f"{recipe.clauses_per_class:,} clauses for each of {classes:,} classes are more than the limit "
                f"of {MAX_CLAUSES:,} in all; use fewer",
            )
            geometry = recipe.geometry(train.image_shape)
            view = recipe.make_view().fitted(train.images)
            _check_view_varies(view, train.images)
        balanced = needs_balancing(train.labels, recipe.priors)
        return Job(recipe, view, geometry, classes, len(train) * (1 + recipe.mirror), seed, train.image_shape, balanced)

    @property
    def clause_count(self) -> int:
        return self.classes * self.recipe.clauses_per_class

    @property
    def layout(self) -> MemoryLayout:
        return MemoryLayout(self.geometry)

    def freeze(self, automata: Words, weights: Integers) -> Specialist:
        recipe = self.recipe
        return Specialist(
            recipe.name,
            self.view,
            frozen_clauses(self.layout, automata),
            np.array(weights, np.int32),
            np.repeat(np.arange(self.classes, dtype=np.int32), recipe.clauses_per_class),
            settings=recipe.table() | {"seed": self.run_seed},
        )

    def run(self, data: JobData, resume: Resume, worker: Worker, progress: Progress) -> Iterator[Event]:
        """Yields a report each epoch, and a checkpoint each minute or epoch, whichever is longer, and at the end.

        A checkpoint shares the machine's arrays: use it before asking for the next event.
        """
        recipe, saved = self.recipe, resume()
        if saved and saved.epochs == recipe.epochs:
            yield saved
            return
        # The seed follows the name, so a specialist is the same whichever others are in its recipe.
        machine = Machine(self.geometry, recipe, self.classes, derive_seed(self.run_seed, recipe.name))
        curve = list(saved.curve) if saved else []
        if saved:
            machine.automata[...], machine.weights[...] = saved.automata, saved.weights
            del saved
        last_checkpoint = time.monotonic()
        learner = worker.learner(machine)
        for number, epoch in self._epochs(machine, learner, data.train, len(curve) + 1):
            started = time.perf_counter()
            learner.learn(epoch, progress)
            seconds, last = time.perf_counter() - started, number == recipe.epochs
            measured = last or (data.curves and _is_measured(number))
            accuracies = self._accuracies(machine, data, worker, progress) if measured else []
            curve.append(EpochReport(recipe.name, number, seconds, *accuracies))
            yield curve[-1]
            if last or time.monotonic() - last_checkpoint >= CHECKPOINT_SECONDS:
                yield Checkpoint(tuple(curve), machine.automata, machine.weights)
                last_checkpoint = time.monotonic()

    def _epochs(self, machine: Machine, learner: Learner, train: Split, first: int) -> Iterator[tuple[int, Epoch]]:
        """Gives `learner` each epoch's images, then yields its steps. Unaugmented images are given only once."""
        count, copies = len(train), np.arange(1 + self.recipe.mirror)[:, None]
        augmented = as_augmentation(self.recipe.augment) != UNCHANGED
        for number in range(first, self.recipe.epochs + 1):
            seed = machine.seed, number
            drawn = balanced_indices(train.labels, count, *seed) if self.balanced else np.arange(count)
            if augmented or number == first:
                shown = drawn if augmented else np.arange(count)
                learner.set_images(self.view, train.images, self._transforms(shown, *seed))
            epoch = machine.draw_epoch(number, np.tile(train.labels[drawn], len(copies)))
            yield number, epoch if augmented else replace(epoch, images=(drawn + count * copies).ravel()[epoch.images])

    def _transforms(self, indices: Integers, seed: int, epoch: int) -> Transforms:
        shape = self.image_shape
        # The last word is part of the seed, so changing it would change every augmented model.
        own = as_augmentation(self.recipe.augment).draw(indices, shape, seed, epoch, "variations")
        return np.concatenate([own, mirrored(own, shape[1])]) if self.recipe.mirror else own

    def _accuracies(self, machine: Machine, data: JobData, worker: Worker, progress: Progress) -> list[float | None]:
        specialist = self.freeze(machine.automata, machine.weights)
        model = worker.placed(Composite(data.train.image_shape, data.train.class_names, (specialist,)))

        def accuracy(split: Split) -> float:
            # Reporting no progress still lets the executor stop the job.
            return plain_accuracy(model, split, self.balanced, worker.threads, lambda _: progress(0))

        return [accuracy(split) if split else None for split in (data.train_sample, data.held_out)]


def _is_measured(epoch: int) -> bool:
    """Every epoch up to 100, every tenth up to 1,000, and so on."""
    return epoch % 10 ** max(0, len(str(epoch)) - 2) == 0


def _check_view_varies(view: View, images: Images) -> None:
    first = view.planes(images[:1])
    require(
        any((view.planes(images[batch]) != first).any() for batch in batches(len(images), 16)),
        f"its view {view.name!r} gives the same bits for every training image, so there is nothing to learn; "
        "scale the pixels to run from 0 to 255, or change the view's levels",
    )
