"""A datapath as data, from which both its gates and its cost follow.

Every node is a register, and all of them move together, on a *tick*. A node reads others some ticks in the past,
so it does not say when it is used, and equal nodes are stored once: across taps, branches and views.
"""

from enum import Enum, auto
from typing import NamedTuple

from clausewright.errors import require
from clausewright.export.words import signed_width
from clausewright.views.graph import Bounds

BIT: Bounds = (0, 1)
MAX_NODES = 100_000


class Kind(Enum):
    """What a node holds, given operands a, b, c and its `constants`."""

    INPUT = auto()  # bits of the beat, from constants[0] up
    SUM = auto()  # Σ constant · operand, where each constant is plus or minus a power of two
    SHIFTED = auto()  # a >> constants[0]. It alone is wires, not a register
    ABSOLUTE = auto()
    LIMITED = auto()  # with constants (factor, level, above, limit): factor · a if (a ≥ level) == above, else limit
    LEAST = auto()
    GREATEST = auto()
    CHOICE = auto()  # b if a, else c
    COMPARISON = auto()  # (a ≥ constants[0]) == constants[1]
    COLUMNS = auto()  # whether the tick's place in its row is one of the constants
    ROWS = auto()  # whether the tick constants[0] earlier was in one of the rows constants[1:]


class Tap(NamedTuple):
    """What a node held `delay` ticks ago."""

    node: int
    delay: int


class Node(NamedTuple):
    kind: Kind
    operands: tuple[Tap, ...]
    constants: tuple[int, ...]
    bounds: Bounds

    @property
    def bits(self) -> int:
        low, high = self.bounds
        return signed_width([low, high]) if low < 0 else max(1, high.bit_length())


class Wire(NamedTuple):
    """A number for each position in the image: `factor` times what `node` holds `time` ticks after the position's."""

    node: int
    time: int
    factor: int = 1
    """Plus or minus a power of two, which costs nothing until the number is used."""

    def later(self, ticks: int) -> "Wire":
        """The number of the position that comes so many ticks later."""
        return self._replace(time=self.time + ticks)

    def times(self, factor: int) -> "Wire":
        return self._replace(factor=self.factor * factor)

    def at(self, time: int) -> Tap:
        return Tap(self.node, time - self.time)


class Circuit:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}

    def __contains__(self, node: Node) -> bool:
        return node in self._numbers

    def number(self, node: Node) -> int:
        if node not in self._numbers:
            require(
                len(self.nodes) < MAX_NODES,
                f"the model's views take more than {MAX_NODES:,} operations a clock, which is the wired core's limit; "
                "use fewer channels, taps or pixels a clock",
            )
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def add(self, kind: Kind, operands: list[Wire], constants: tuple[int, ...], bounds: Bounds) -> Wire:
        """A register that reads the nodes of `operands` once all are there."""
        time = max(operand.time for operand in operands)
        return Wire(self.number(Node(kind, tuple(each.at(time) for each in operands), constants, bounds)), time + 1)

    def bounds(self, wire: Wire) -> Bounds:
        low, high = sorted(wire.factor * value for value in self.nodes[wire.node].bounds)
        return low, high

    def delays(self, outputs: list[Tap]) -> dict[int, list[int]]:
        """For each node that `outputs` depend on, in order, the rising delays at which it is read."""
        read: dict[int, set[int]] = {}
        waiting = list(outputs)
        while waiting:
            node, delay = waiting.pop()
            if node not in read:
                waiting += self.nodes[node].operands
            read.setdefault(node, set()).add(delay)
        return {node: sorted(read[node]) for node in sorted(read)}
