"""Labelled images in memory."""

from dataclasses import dataclass

from ..arrays import Images, Integers


@dataclass(frozen=True, eq=False)
class Split:
    """Images, and for each an index into `class_names`."""

    images: Images
    labels: Integers
    class_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | Integers) -> "Split":
        return Split(self.images[chosen], self.labels[chosen], self.class_names)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training split, a test split, or both with the same classes."""

    train: Split | None
    test: Split | None
