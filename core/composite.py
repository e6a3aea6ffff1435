"""The frozen integer model, from which every back end is built."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Images, Integers, Shape, describe_shape
from .atomic import PathLike
from .errors import require
from .images import as_images, check_image_shape
from .limits import MAX_CLASS_SUM, MAX_CLASSES
from .parallel import Progress, no_progress
from .specialist import Specialist
from .views import StreamingView

if TYPE_CHECKING:
    from .inference import Evaluator


@dataclass(frozen=True, eq=False)
class Composite:
    """A class sum is the class's bias plus each specialist's sum times its multiplier."""

    image_shape: Shape
    class_names: tuple[str, ...]
    specialists: tuple[Specialist, ...]
    bias: tuple[int, ...] = ()
    """One for each class; all zero if left out."""

    def __post_init__(self) -> None:
        if not self.bias:
            object.__setattr__(self, "bias", (0,) * self.classes)
        check_image_shape(self.image_shape)
        require(2 <= self.classes <= MAX_CLASSES, f"a model has 2 to {MAX_CLASSES:,} classes, not {self.classes}")
        require(len(set(self.class_names)) == self.classes, "two classes have the same name")
        require(len(self.bias) == self.classes, f"{len(self.bias)} biases for {self.classes} classes")
        require(self.specialists, "a composite needs at least one specialist")
        names = [specialist.name for specialist in self.specialists]
        for specialist in self.specialists:
            require(names.count(specialist.name) == 1, f"two specialists are called {specialist.name!r}")
            self._check(specialist)
        require(max(map(abs, self.sum_bounds)) < MAX_CLASS_SUM, "this model's class sums could overflow 63 bits")

    def _check(self, specialist: Specialist) -> None:
        owners, view = specialist.owners, specialist.view
        require(
            specialist.weights.shape[1] == self.classes
            if owners is None
            else owners.min() >= 0 and owners.max() < self.classes,
            f"specialist {specialist.name!r} does not vote for this model's {self.classes} classes",
        )
        # A host view shows its shape only when it runs, so inference checks it then.
        if isinstance(view, StreamingView):
            specialist.check_view_shape(view.output_shape(self.image_shape))

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def clause_count(self) -> int:
        return sum(len(specialist.clauses) for specialist in self.specialists)

    @property
    def multipliers(self) -> Integers:
        return np.array([specialist.multiplier for specialist in self.specialists], np.int64)

    @cached_property
    def sum_bounds(self) -> tuple[int, int]:
        """The least and the greatest class sum that any image could get."""
        bounds = np.array([self.bias, self.bias], object)  # Python integers, which cannot overflow
        for specialist in self.specialists:
            bounds += np.array(specialist.sum_bounds(self.classes)).astype(object) * specialist.multiplier
        return bounds[0].min(), bounds[1].max()

    def check_images(self, images: ArrayLike) -> Images:
        """`images` in the form that the model takes; an error if they are of another size."""
        pixels = as_images(images)
        require(
            pixels.shape[1:] == self.image_shape,
            f"the images are {describe_shape(pixels.shape[1:])} (height×width×channels), but the model takes "
            f"{describe_shape(self.image_shape)}; give an array of such images, even for one",
        )
        return pixels

    def class_sums(
        self, images: ArrayLike, *, threads: int | None = None, progress: Progress = no_progress
    ) -> Integers:
        """The integer score of every class for every image: (images, classes)."""
        votes = map(self.vote, self.batch_sums(images, threads=threads, progress=progress))
        return np.concatenate([np.zeros((0, self.classes), np.int64), *votes])

    def predict(self, images: ArrayLike, *, threads: int | None = None) -> Integers:
        """Each image's class, as an index into `class_names`. A tie goes to the lowest."""
        return self.class_sums(images, threads=threads).argmax(1)

    def batch_sums(
        self, images: ArrayLike, *, threads: int | None = None, progress: Progress = no_progress
    ) -> Iterator[Integers]:
        """Yields each specialist's own sums, (specialists, images, classes), for one batch after another."""
        for sums in self._evaluator.batch_sums(self.check_images(images), threads):
            progress(sums.shape[1])
            yield sums

    def vote(self, specialist_sums: Integers) -> Integers:
        """Class sums, from one of `batch_sums`."""
        return np.einsum("s,sik->ik", self.multipliers, specialist_sums) + self.bias

    @cached_property
    def _evaluator(self) -> "Evaluator":
        from .inference import Evaluator  # Numba is slow to import, and only inference needs it

        return Evaluator(self.specialists, self.classes)

    def save(self, path: PathLike) -> None:
        """Writes one safetensors file, atomically."""
        from .model_file import save_composite

        save_composite(self, path)

    @staticmethod
    def load(path: PathLike) -> "Composite":
        from .model_file import load_composite

        return load_composite(path)
