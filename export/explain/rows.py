"""What the page shows of compression and of hardware, as plain rows that need neither the trainer nor the cores."""

from typing import Protocol

import msgspec


class Size(Protocol):
    """A point of the size curve, such as compression's `SizePoint`."""

    @property
    def clauses(self) -> int: ...
    @property
    def train_accuracy(self) -> float: ...
    @property
    def test_accuracy(self) -> float | None: ...


class Resource(msgspec.Struct, frozen=True):
    name: str
    used: int
    room: int


class Hardware(msgspec.Struct, frozen=True):
    title: str
    source: str
    """A sentence that says whether the figures were measured or estimated."""
    resources: tuple[Resource, ...]
    facts: tuple[tuple[str, str], ...]
    """Each is a label and its value."""
