"""How the columns of a training table were used, so that later files are read alike."""

import msgspec

from .errors import require


class Column(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    number: int
    """From 1."""
    name: str = ""
    looks_like_labels: bool = False
    """Whether it held only names of classes, so that nothing but its name or place tells it from the labels."""

    def describe(self) -> str:
        return f"column {self.name!r}" if self.name else f"column {self.number}"


class TableLayout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The columns that it does not list held the readings, the pixels or the pictures' paths."""

    width: int
    label: Column | None = None
    """An array has none."""
    group: Column | None = None
    split: Column | None = None
    left_out: tuple[Column, ...] = ()

    def __post_init__(self) -> None:
        numbers = [column.number for column in (self.label, *self.extras) if column]
        require(
            len(set(numbers)) == len(numbers) and all(1 <= number <= self.width for number in numbers),
            f"a table's columns must each be listed once, by a number from 1 to {self.width}",
        )

    @property
    def extras(self) -> tuple[Column, ...]:
        """Those that a later file may lack, besides the labels."""
        return tuple(column for column in (self.group, self.split, *self.left_out) if column)

    @property
    def is_plain(self) -> bool:
        """Whether a later file is read alike without it."""
        return not self.extras and (self.label is None or self.label.name.lower() == "label")

    def describe(self) -> str:
        uses = {"labels": self.label, "groups": self.group, "splits": self.split}
        parts = [f"{use} from {column.describe()}" for use, column in uses.items() if column]
        if self.left_out:
            parts.append("without " + ", ".join(column.describe() for column in self.left_out))
        return "; ".join(parts)
