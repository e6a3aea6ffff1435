"""Labelled images in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bits, Images, Integers, Shape, describe_shape
from ..errors import require
from ..images import as_images
from ..preparation import Preparation
from .labels import (
    as_class_names,
    as_labels,
    check_class_names,
    find_classes,
    indices_by_name,
    indices_into,
    listed,
    match_classes,
)


@dataclass(frozen=True, eq=False)
class Split:
    """Images, and for each an index into `class_names`. Kernels rely on the checks made here."""

    images: Images
    labels: Integers
    class_names: tuple[str, ...]
    preparation: Preparation = field(default_factory=Preparation)
    """How the images were made. A model that is trained on them keeps it."""

    def __post_init__(self) -> None:
        images, labels, names = as_images(self.images), as_labels(self.labels), tuple(self.class_names)
        check_class_names(names)
        require(labels.dtype.kind == "i", "a Split's labels are indices; for names, use Split.from_arrays")
        require(
            len(labels) == len(images),
            f"there are {len(images):,} images and {len(labels):,} labels; give one label an image",
        )
        strays = labels[(labels < 0) | (labels >= len(names))]
        require(
            not len(strays),
            f"label {listed(strays[:1])} is not an index into the {len(names)} class names; use 0 to {len(names) - 1}",
        )
        for name, value in (("images", images), ("labels", labels), ("class_names", names)):
            object.__setattr__(self, name, value)

    @staticmethod
    def from_arrays(images: ArrayLike, labels: ArrayLike, class_names: ArrayLike | None = None) -> "Split":
        """Labels are numbers or strings. Without `class_names`, each label that occurs names a class."""
        pixels, values = as_images(images), as_labels(labels)
        require(len(pixels), "there are no images")
        if class_names is None:
            names = find_classes([values])
            return Split(pixels, indices_by_name(values, names), names)
        names = as_class_names(class_names)
        return Split(pixels, indices_into(values, names), names)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | Integers | Bits) -> "Split":
        return replace(self, images=self.images[chosen], labels=self.labels[chosen])

    @property
    def image_shape(self) -> Shape:
        height, width, channels = self.images.shape[1:]
        return height, width, channels

    def with_classes(self, class_names: Sequence[str]) -> "Split":
        """The same images, labelled by a model's classes. An image of a class that it lacks is an error."""
        names = tuple(class_names)
        return replace(self, labels=match_classes(self.labels, self.class_names, names), class_names=names)

    def hold_out(self, fraction: float, seed: int = 0) -> tuple["Split", "Split"]:
        """(kept, held out): `fraction` of each class is held out, but never none or all of two or more."""
        require(0 < fraction < 1, f"cannot hold out a fraction of {fraction}; use one between 0 and 1")
        require(seed >= 0, f"seed {seed} is negative; use 0 or more")
        counts = np.bincount(self.labels)
        quotas = np.minimum(np.maximum(np.rint(counts * fraction), 1), counts - 1)
        # NumPy keeps a bit generator's raw stream the same across versions, but not its shuffles.
        order = np.lexsort((np.random.PCG64(seed).random_raw(len(self)), self.labels))
        ranks = np.argsort(order) - (counts.cumsum() - counts)[self.labels]
        held = ranks < quotas[self.labels]
        require(held.any(), "no class has two images, so none can be held out; add images")
        return self[~held], self[held]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training split, a test split, or both with the same classes."""

    train: Split | None
    test: Split | None
    validation: Split | None = None
    """For choosing settings and margins. Nothing learns from it."""
    held_out_from: str | None = None
    """The digest of the training split from which `with_test` took the test split, if it did."""

    def __post_init__(self) -> None:
        train, test = self.train, self.test
        require(train is not None or test is not None, "a data set needs a training split or a test split")
        if train is not None and test is not None:
            require(
                train.image_shape == test.image_shape,
                f"the training images are {describe_shape(train.image_shape)} and the test images "
                f"{describe_shape(test.image_shape)}; make them one size",
            )
            require(
                train.class_names == test.class_names,
                "the two splits list different classes; use test.with_classes(train.class_names)",
            )

    def with_test(self) -> "Dataset":
        if self.train is None or self.test is not None:
            return self
        return Dataset(*self.train.hold_out(0.2), self.validation, "unsplit")
