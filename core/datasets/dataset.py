"""Labelled images in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Bits, Images, Integers, Shape, describe_shape
from ..capture import Readings
from ..capture.quantiles import fit_readings
from ..errors import ClausewrightError, require
from ..images import as_images, interpret_images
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
    ranks_in_class,
)

_PLENTY = 10_000  # images, from which a tenth is enough to hold out


@dataclass(frozen=True, eq=False)
class Split:
    """Images, and for each an index into `class_names`. Kernels rely on the checks made here."""

    images: Images
    labels: Integers
    class_names: tuple[str, ...]
    preparation: Preparation = field(default_factory=Preparation)
    """How the images were made. A model that is trained on them keeps it."""
    table: NDArray[Any] | None = None
    """The rows of numbers that the images were made from, if they were."""
    sources: NDArray[Any] | None = None
    """For each image, the file or the line that it came from."""
    groups: NDArray[Any] | None = None
    """For each image, the name of its recording or subject, or "" if it has none."""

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
    def from_arrays(
        images: ArrayLike, labels: ArrayLike, class_names: ArrayLike | None = None, *, shape: Shape | None = None
    ) -> "Split":
        """Without `class_names`, each label that occurs names a class. Flat rows of pixels need an image's `shape`."""
        pixels, values = interpret_images(images, shape), as_labels(labels)
        require(
            shape in (None, pixels.shape[1:]),
            f"the images are {describe_shape(pixels.shape[1:])}, and not {describe_shape(shape or ())}",
        )
        require(len(pixels), "there are no images")
        if class_names is None:
            names = find_classes([values])
            return Split(pixels, indices_by_name(values, names), names)
        names = as_class_names(class_names)
        return Split(pixels, indices_into(values, names), names)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | Integers | Bits) -> "Split":
        columns = {name: getattr(self, name) for name in ("images", "labels", "table", "sources", "groups")}
        return replace(self, **{name: values[chosen] for name, values in columns.items() if values is not None})

    @property
    def image_shape(self) -> Shape:
        height, width, channels = self.images.shape[1:]
        return height, width, channels

    @property
    def is_table(self) -> bool:
        """Whether the images stand for rows of readings, even if `table` does not hold those."""
        return isinstance(self.preparation.capture, Readings)

    def with_classes(self, class_names: Sequence[str]) -> "Split":
        """The same images, labelled by a model's classes. An image of a class that it lacks is an error."""
        names = tuple(class_names)
        return replace(self, labels=match_classes(self.labels, self.class_names, names), class_names=names)

    def with_readings(self, readings: Readings) -> "Split":
        """The same table, through other levels."""
        if self.table is None:
            raise ClausewrightError("this split does not hold its table; read it with load_dataset")
        return replace(self, images=readings.images(self.table), preparation=Preparation(capture=readings))

    def digest(self) -> str:
        """The same for the same pixels or readings, labels and order, whatever file they came from."""
        content = self.images if self.table is None else self.table.astype("<f8")
        digest = hashlib.sha256(msgspec.json.encode([content.shape, self.class_names]))
        for array in (content, self.labels.astype("<i8")):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def hold_out(self, fraction: float, seed: int = 0) -> tuple["Split", "Split"]:
        """(kept, held out): `fraction` of each class is held out, but never none or all of two or more."""
        held = self._held(fraction, seed)
        return self[~held], self[held]

    def test_mask(self) -> Bits:
        """What `Dataset.with_test` holds out."""
        return self._held(_usual_fraction(self), seed=0)

    def _held(self, fraction: float, seed: int) -> Bits:
        require(0 < fraction < 1, f"cannot hold out a fraction of {fraction}; use one between 0 and 1")
        require(seed >= 0, f"seed {seed} is negative; use 0 or more")
        counts = np.bincount(self.labels)
        quotas = np.minimum(np.maximum(np.rint(counts * fraction), 1), counts - 1)
        # NumPy keeps a bit generator's raw stream the same across versions, but not its shuffles.
        held = ranks_in_class(self.labels, np.random.PCG64(seed).random_raw(len(self))) < quotas[self.labels]
        require(held.any(), "no class has two images, so none can be held out; add images")
        return held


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
        first = self.test if self.train is None else self.train
        if first is None:
            raise ClausewrightError("a data set needs a training split or a test split")
        for role, split in (("test", self.test), ("validation", self.validation)):
            if split is not None:
                require(
                    first.image_shape == split.image_shape,
                    f"the training images are {describe_shape(first.image_shape)} and the {role} images "
                    f"{describe_shape(split.image_shape)}; make them one size",
                )
                require(
                    first.class_names == split.class_names,
                    f"the splits list different classes; use {role}.with_classes(train.class_names)",
                )

    def with_test(self, *, refit: bool = True) -> "Dataset":
        """With a test split, held out of the training split if there is none and some class has two images.

        Unless `refit` is false, a table's levels are fitted again without the held-out rows.
        """
        whole = self.train
        if whole is None or self.test is not None or np.bincount(whole.labels).max(initial=0) < 2:
            return self
        held = whole.test_mask()
        train, test = whole[~held], whole[held]
        validation, capture = self.validation, whole.preparation.capture
        if refit and train.table is not None and isinstance(capture, Readings):
            fitted = fit_readings(train.table, names=capture.names)
            train, test = train.with_readings(fitted), test.with_readings(fitted)
            validation = None if validation is None else validation.with_readings(fitted)
        return Dataset(train, test, validation, whole.digest())

    def with_validation(self) -> "Dataset":
        """With a validation split, held out of the training split if there is none."""
        if self.validation or not self.train:
            return self
        train, validation = self.train.hold_out(_usual_fraction(self.train), seed=1)
        return replace(self, train=train, validation=validation)


def _usual_fraction(split: Split) -> float:
    return 0.2 if len(split) < _PLENTY else 0.1
