"""Labelled images in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Bits, Images, Integers, Shape, as_images, describe_shape, interpret_images
from ..capture import Readings
from ..capture.quantiles import fit_readings
from ..errors import ClausewrightError, require
from ..preparation import Preparation
from ..provenance import Provenance
from .duplicates import Hashes, blocks, content_keys, held_out, join_equals, join_namesakes, join_near_duplicates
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

if TYPE_CHECKING:
    from ..model import Composite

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
        for name in ("sources", "groups"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, values := np.asarray(given))
                require(values.shape == labels.shape, f"{name} has the shape {values.shape}; give one for each image")

    @staticmethod
    def from_arrays(
        images: ArrayLike,
        labels: ArrayLike,
        class_names: ArrayLike | None = None,
        *,
        shape: Shape | None = None,
        groups: ArrayLike | None = None,
    ) -> "Split":
        """Without `class_names`, each label that occurs names a class. Flat rows of pixels need an image's `shape`.

        Images with the same name or number in `groups` are never split up.
        """
        pixels, values = interpret_images(images, shape), as_labels(labels)
        require(
            shape in (None, pixels.shape[1:]),
            f"the images are {describe_shape(pixels.shape[1:])}, and not {describe_shape(shape or ())}",
        )
        require(len(pixels), "there are no images")
        names = find_classes([values]) if class_names is None else as_class_names(class_names)
        indices = indices_by_name(values, names) if class_names is None else indices_into(values, names)
        return Split(pixels, indices, names, groups=None if groups is None else np.asarray(groups))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | Integers | Bits) -> "Split":
        columns = {name: getattr(self, name) for name in ("images", "labels", "table", "sources", "groups")}
        part = replace(self, **{name: values[chosen] for name, values in columns.items() if values is not None})
        return part.known_as(self, chosen)

    def where(self, wanted: Bits) -> "Split":
        """As indexing does, but with no copy if all are wanted."""
        return self if wanted.all() else self[wanted]

    def with_keys(self) -> "Split":
        """Itself, with `keys` found, so that its parts inherit them."""
        _ = self.keys
        return self

    def with_related(self) -> "Split":
        """Likewise for `related`."""
        _ = self.related
        return self

    def known_as(self, other: "Split", chosen: slice | Integers | Bits = slice(None)) -> "Split":
        """Takes over what has been found out about the same images in `other`, which a part could not find again."""
        vars(self).update({name: vars(other)[name][chosen] for name in ("keys", "related") if name in vars(other)})
        return self

    @cached_property
    def keys(self) -> Hashes:
        """What a model knows each image by."""
        content = self.images if self.table is None else self.table
        return content_keys(content, is_table=self.table is not None, independent=bool(self.preparation.independent))

    @cached_property
    def related(self) -> Integers:
        """For each image, a number that it shares with its copies, its near-duplicates and the rest of its group."""
        groups = join_equals(np.arange(len(self)), self.keys[:, 0])
        if self.groups is not None:
            groups = join_namesakes(groups, self.groups)
        if self.preparation.independent or not len(self):
            return groups
        if not self.is_table:
            return join_near_duplicates(self.images, self.labels, groups)
        if self.table is None or self.groups is not None:
            return groups
        return join_equals(groups, blocks(self.table, self.labels))

    def repeats(self, *others: "Split") -> Bits:
        """Which of these images are related to one of the `others`', whose classes are the same."""
        splits, start = (*others, self), sum(map(len, others))
        groups = np.concatenate([np.zeros(start, np.int64), np.arange(start, start + len(self))])
        groups = join_equals(groups, np.concatenate([split.keys[:, 0] for split in splits]))
        names = [np.full(len(split), "", object) if split.groups is None else split.groups for split in splits]
        if self.groups is not None:
            groups = join_namesakes(groups, np.concatenate(names, dtype=object))
        if not (self.preparation.independent or self.is_table):
            images, labels = (np.concatenate([getattr(each, name) for each in splits]) for name in ("images", "labels"))
            groups = join_near_duplicates(images, labels, groups)
        return (groups[start:] == 0) & (start > 0)

    @property
    def image_shape(self) -> Shape:
        height, width, channels = self.images.shape[1:]
        return height, width, channels

    @property
    def is_table(self) -> bool:
        """Whether the images stand for rows of readings, even if `table` does not hold those."""
        return isinstance(self.preparation.capture, Readings)

    @property
    def noun(self) -> str:
        return "rows" if self.is_table else "images"

    def with_classes(self, class_names: Sequence[str]) -> "Split":
        """The same images, labelled by a model's classes. An image of a class that it lacks is an error."""
        names = tuple(class_names)
        labels = match_classes(self.labels, self.class_names, names)
        return replace(self, labels=labels, class_names=names).known_as(self)

    def with_readings(self, readings: Readings) -> "Split":
        """The same table, through other levels."""
        if self.table is None:
            raise ClausewrightError("this split does not hold its table; read it with load_dataset")
        preparation = msgspec.structs.replace(self.preparation, capture=readings)
        return replace(self, images=readings.images(self.table), preparation=preparation).known_as(self)

    def digest(self) -> str:
        """The same for the same pixels or readings, labels and order, whatever file they came from."""
        content = self.images if self.table is None else self.table.astype("<f8")
        digest = hashlib.sha256(msgspec.json.encode([content.shape, self.class_names]))
        for array in (content, self.labels.astype("<i8")):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def hold_out(self, fraction: float, seed: int = 0) -> tuple["Split", "Split"]:
        """(kept, held out): about `fraction` of each class, but never all of it. Related images stay together."""
        require(0 < fraction < 1, f"cannot hold out a fraction of {fraction}; use one between 0 and 1")
        require(seed >= 0, f"seed {seed} is negative; use 0 or more")
        require(len(np.unique(self.labels)) < len(self), "no class has two images, so none can be held out; add images")
        held = held_out(self.labels, self.related, fraction, seed)
        require(held.any(), f"nothing can be held out: {self.lack_of_groups() or 'too many are related; add more'}")
        return self[~held], self[held]

    def lack_of_groups(self) -> str:
        """If all the images of some class are related, so that none can test what the others taught: says so."""
        classes = len(self.class_names)
        groups, different = (
            np.bincount(self.labels[np.unique(values * classes + self.labels, return_index=True)[1]], minlength=classes)
            for values in (self.related, self.keys[:, 0].astype(np.int64))
        )
        names = [self.class_names[label] for label in np.flatnonzero((groups == 1) & (different > 1))]
        advice = "add another recording, made at another time or of another subject"
        if self.groups is None:
            advice += ", or give --independent if they only look alike"
        subject = f"class {listed(names)}" if len(names) == 1 else f"each of the classes {listed(names, 5)}"
        return f"the {self.noun} of {subject} are all one recording or group; {advice}" if names else ""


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

    def with_test(self, seed: int = 0) -> "Dataset":
        """With a test split, held out of the training split if there is none and every class can spare a group.

        A table's levels are fitted again without the held-out rows.
        """
        if self.train is None or self.test is not None or not (parts := _usual_parts(self.train, seed)):
            return self
        (train, test), validation, capture = parts, self.validation, self.train.preparation.capture
        if train.table is not None and isinstance(capture, Readings):
            fitted = fit_readings(train.table, names=capture.names)
            train, test = train.with_readings(fitted), test.with_readings(fitted)
            validation = None if validation is None else validation.with_readings(fitted)
        return Dataset(train, test, validation, self.train.digest())

    def with_validation(self) -> "Dataset":
        """With a validation split, held out of the training split if there is none."""
        if self.validation or not self.train:
            return self
        lack = self.train.lack_of_groups()
        require(not lack, f"nothing can be held out for validation: {lack}")
        train, validation = self.train.hold_out(_usual_fraction(self.train), seed=1)
        return replace(self, train=train, validation=validation)

    @cached_property
    def provenance(self) -> Provenance:
        """That of a model which learns from this data alone."""
        assert self.train is not None
        record, earlier = Provenance(self.train.preparation).with_images("learned", self.train), [self.train]
        if self.validation:
            record = record.with_images("learned", self.validation[self.validation.repeats(self.train)])
            record, earlier = record.with_images("validation", self.validation), [*earlier, self.validation]
        if self.test:
            if not self.held_out_from or self.validation:  # we hold out whole groups, but know no user's split
                suspects = earlier[bool(self.held_out_from) :]
                record = record.with_images("learned", self.test[self.test.repeats(*suspects)])
            record = record.with_images("test", self.test)
        return record

    def without_repeats(self, record: Provenance) -> "Dataset":
        """Without the validation images that were learned, and the test images that were learned or tuned on."""
        validation = self.validation and self.validation.where(~record.touches("learned", self.validation))
        test = self.test and self.test.where(record.unseen(self.test))
        return replace(self, test=test or None, validation=validation or None)

    def divided_as(self, model: "Composite") -> "Dataset":
        """With what was held out of `model`, and all that is related to it, taken out of the training split again."""
        record, whole = model.provenance_for(self), self.train
        if whole is None:
            return self
        test, validation = record.touches("test", whole), record.touches("validation", whole)
        if not (test | validation).any():
            return self
        whole.with_related()
        learned, kept = record.touches("learned", whole), ~(test | validation)
        return Dataset(
            whole[kept] or None,
            self.test or whole[test & ~validation & ~learned] or None,
            self.validation or whole[validation & ~learned] or None,
            None if self.test else whole.digest(),
        )


def _usual_parts(split: Split, seed: int) -> tuple[Split, Split] | None:
    require(seed >= 0, f"seed {seed} is negative; use 0 or more")
    if not len(split) or split.lack_of_groups():
        return None
    held = held_out(split.labels, split.related, _usual_fraction(split), seed)
    return (split[~held], split[held]) if held.any() else None


def _usual_fraction(split: Split) -> float:
    return 0.2 if len(split) < _PLENTY else 0.1


def ungrouped_test(split: Split) -> Bits:
    """What was held out of a model whose file, of version 3, has only the digest of `split`."""
    return held_out(split.labels, np.arange(len(split)), _usual_fraction(split), seed=0)
