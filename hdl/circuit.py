"""Pipelined integer arithmetic as a graph, from which both its gates and its cost follow.

The wired core's views and a camera's colour conversion are circuits. Every node is a register, with at most one adder
or comparator before it, and all share one clock enable, the *tick*. A node reads its operands as they were some ticks
ago, so it does not depend on when it is used. Equal nodes are stored once, which eliminates common subexpressions
across taps, branches and views.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from clausewright.errors import require
from clausewright.export.masks import signed_width
from clausewright.views.graph import Bounds

from .pipeline import batched

BIT: Bounds = (0, 1)
MAX_NODES = 100_000


class NodeKind(Enum):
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
    kind: NodeKind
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
    """A set of distinct nodes, numbered in order. Each operation adds the nodes that it needs, and returns a wire."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}

    def __contains__(self, node: Node) -> bool:
        return node in self._numbers

    def number(self, node: Node) -> int:
        """The number of `node`, which is added if it is new."""
        if node not in self._numbers:
            require(
                len(self.nodes) < MAX_NODES,
                f"the model's views take more than {MAX_NODES:,} operations a clock, which is the wired core's limit; "
                "use fewer channels, taps or pixels a clock",
            )
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def add(self, kind: NodeKind, operands: list[Wire], constants: tuple[int, ...], bounds: Bounds) -> Wire:
        """Adds a register that reads the nodes of `operands` once all of them are ready."""
        time = max(operand.time for operand in operands)
        return Wire(self.number(Node(kind, tuple(each.at(time) for each in operands), constants, bounds)), time + 1)

    def bounds(self, wire: Wire) -> Bounds:
        low, high = sorted(wire.factor * value for value in self.nodes[wire.node].bounds)
        return low, high

    def delays(self, outputs: list[Tap]) -> dict[int, list[int]]:
        """For each node that `outputs` depend on, in order, the sorted delays at which it is read."""
        read: dict[int, set[int]] = {}
        waiting = list(outputs)
        while waiting:
            node, delay = waiting.pop()
            if node not in read:
                waiting += self.nodes[node].operands
            read.setdefault(node, set()).add(delay)
        return {node: sorted(read[node]) for node in sorted(read)}

    def weighted_sum(self, terms: Iterable[tuple[int, Wire]]) -> Wire:
        """Sums (weight, wire) terms. Weights that differ only by sign or a power of two share one multiplication."""
        groups = defaultdict(list)
        for weight, wire in terms:
            odd = abs(weight) // (weight & -weight)
            groups[odd].append(wire.times(weight // odd))
        totals = {odd: self._adder_tree(wires) for odd, wires in groups.items()}
        parts = [total.times(power) for odd, total in totals.items() for power in signed_powers(odd, add_three=True)]
        return self._adder_tree(parts)

    def run_sum(self, wires: Sequence[Wire]) -> Wire:
        """Sums evenly spaced taps of one node. All pairs are the same node, so a level of the tree is one adder."""
        while len(wires) > 1:
            wires = [self._sum(*pair) if len(pair) == 2 else pair[0] for pair in batched(wires, 2)]
        return wires[0]

    def shifted(self, wire: Wire, shift: int) -> Wire:
        """`wire` divided by 2 to the power `shift`, and rounded down."""
        if wire.factor % (1 << shift) == 0:
            return wire._replace(factor=wire.factor >> shift)
        wire = self._plain(wire)
        low, high = self.bounds(wire)
        node = Node(NodeKind.SHIFTED, (wire.at(wire.time),), (shift,), (low >> shift, high >> shift))
        return Wire(self.number(node), wire.time)

    def absolute(self, wire: Wire) -> Wire:
        low, high = self.nodes[wire.node].bounds
        return self.add(NodeKind.ABSOLUTE, [wire], (), (0, max(-low, high))).times(abs(wire.factor))

    def clamped(self, wire: Wire, limit: int, floor: bool) -> Wire:
        """Clamps `wire` at `limit`: from below if it is a `floor`, and otherwise from above."""
        # On the limit itself either answer will do, and a test of the sign bit is the cheapest.
        level, above = _on_node(wire, limit + (wire.factor < 0))
        low, high = ((max if floor else min)(value, limit) for value in self.bounds(wire))
        return self.add(NodeKind.LIMITED, [wire], (wire.factor, level, above == floor, limit), (low, high))

    def extreme(self, wires: Sequence[Wire], greatest: bool) -> Wire:
        """The maximum of `wires` if `greatest`, and otherwise their minimum."""
        kind, pick = (NodeKind.GREATEST, max) if greatest else (NodeKind.LEAST, min)

        def match(pair: Sequence[Wire]) -> Wire:
            low, high = map(pick, zip(*map(self.bounds, pair), strict=True))
            return self.add(kind, sorted(pair), (), (low, high))

        wires = [self._plain(wire) for wire in wires]
        while len(wires) > 1:
            wires = [match(pair) if len(pair) == 2 else pair[0] for pair in batched(wires, 2)]
        return wires[0]

    def at_least(self, wire: Wire, level: int) -> Wire:
        return self.add(NodeKind.COMPARISON, [wire], _on_node(wire, level), BIT)

    def aligned(self, wires: Sequence[Wire]) -> list[Wire]:
        """The same numbers, with one factor."""
        return list(wires) if len({wire.factor for wire in wires}) == 1 else [self._plain(wire) for wire in wires]

    def _plain(self, wire: Wire) -> Wire:
        return wire if wire.factor == 1 else self.add(NodeKind.SUM, [wire], (wire.factor,), self.bounds(wire))

    def _adder_tree(self, wires: Sequence[Wire]) -> Wire:
        """Sums `wires` in the order that needs the fewest delay registers and keeps the adders narrow."""
        waiting = sorted((wire.time, abs(wire.factor), wire) for wire in wires)
        while len(waiting) > 1:
            total = self._sum(heapq.heappop(waiting)[2], heapq.heappop(waiting)[2])
            heapq.heappush(waiting, (total.time, abs(total.factor), total))
        return waiting[0][2]

    def _sum(self, first: Wire, second: Wire) -> Wire:
        time = max(first.time, second.time)
        wires = sorted((first, second), key=lambda wire: wire.at(time))
        common = min(abs(wire.factor) for wire in wires)

        def node(scale: int) -> Node:
            parts = [wire._replace(factor=wire.factor // scale) for wire in wires]
            low, high = map(sum, zip(*map(self.bounds, parts), strict=True))
            return Node(
                NodeKind.SUM, tuple(each.at(time) for each in parts), tuple(each.factor for each in parts), (low, high)
            )

        # The sign is left for later where that saves a negation, or where the opposite sum is there already.
        scale = -common if max(first.factor, second.factor) < 0 or node(-common) in self else common
        return Wire(self.number(node(scale)), time + 1, scale)


def _on_node(wire: Wire, level: int) -> tuple[int, bool]:
    """The (threshold, answer) for which `wire` ≥ `level` if (node ≥ threshold) == answer."""
    return (-(-level // wire.factor), True) if wire.factor > 0 else (level // wire.factor + 1, False)


def signed_powers(number: int, *, add_three: bool = False) -> Iterator[int]:
    """The fewest signed powers of two that add up to `number`, lowest first: its canonical signed digits.

    With `add_three`, a leading 3 is 1 + 2 and not 4 − 1, which saves a subtraction.
    """
    while number:
        lowest = number & -number
        power = -lowest if number & 2 * lowest and not (add_three and number == 3 * lowest) else lowest
        yield power
        number -= power


# What a memory costs, in flip-flops: each 16 bits of its width, and its address counter.
_COLUMN_BITS, _COLUMN_COST, _COUNTER_COST = 16, 90, 20


class Segment(NamedTuple):
    """A node's delay line from one tap to the next: `stored` ticks in a memory, and then registers."""

    node: int
    start: int
    stop: int
    bits: int
    stored: int

    @property
    def registers(self) -> int:
        return self.stop - self.start - self.stored


class Delays:
    """Plans a circuit's delay lines, and decides which parts are registers and which are memories.

    Each node has one line, however many read it. Segments with the same `stored` lie side by side in one memory.
    """

    def __init__(self, circuit: Circuit, outputs: list[Tap]) -> None:
        taps = circuit.delays(outputs)
        self.nodes = {number: circuit.nodes[number] for number in taps}
        """The nodes that the outputs depend on."""
        spans = [
            (number, start, stop, node.bits)
            for number, node in self.nodes.items()
            for start, stop in pairwise([0, *taps[number]])
            if stop
        ]
        widths: Counter[int] = Counter()
        for _, start, stop, bits in spans:
            widths[stop - start] += bits
        stored = _memory_lengths(sorted(widths.items()))
        self.segments = [Segment(*span, stored[span[2] - span[1]]) for span in spans]
        self.memories: dict[int, list[Segment]] = {}
        for segment in self.segments:
            if segment.stored:
                self.memories.setdefault(segment.stored, []).append(segment)


def _memory_lengths(widths: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Maps each length to its memory's depth, or 0, at the least total cost. `widths` are sorted (length, bits)."""
    best: list[tuple[int, list[int]]] = [(0, [])]
    for stop, (length, bits) in enumerate(widths):
        options = [(best[stop][0] + length * bits, [*best[stop][1], 0])]
        width = flip_flops = 0
        for start in range(stop, -1, -1):  # one memory for these, as long as the shortest
            shortest = widths[start][0]
            width, flip_flops = width + widths[start][1], flip_flops + shortest * widths[start][1]
            cost = _COUNTER_COST + _COLUMN_COST * -(-width // _COLUMN_BITS) + flip_flops - shortest * width
            options.append((best[start][0] + cost, best[start][1] + [shortest] * (stop + 1 - start)))
        best.append(min(options))
    return {length: stored for (length, _), stored in zip(widths, best[-1][1], strict=True)}


def circuit_parts(delays: Delays) -> Counter[str]:
    """Counts what a circuit is made of, for the cost model."""
    counts = Counter({"delay bits": sum(each.bits * each.registers for each in delays.segments)})
    for node in delays.nodes.values():
        counts.update(_node_parts(node, [delays.nodes[tap.node].bits for tap in node.operands]))
    return counts


def circuit_memories(delays: Delays) -> list[tuple[int, int]]:
    """The (width, depth) of each line buffer."""
    return [(sum(each.bits for each in segments), depth) for depth, segments in delays.memories.items()]


def _node_parts(node: Node, operands: list[int]) -> dict[str, int]:
    match node.kind:
        case NodeKind.INPUT:
            return {"delay bits": node.bits}
        case NodeKind.SUM:
            negated = sum(bits for bits, factor in zip(operands, node.constants, strict=True) if factor < 0)
            return {"adder bits": node.bits, "inverter bits": negated}
        case NodeKind.ABSOLUTE:
            return dict.fromkeys(("adder bits", "inverter bits", "multiplexer bits"), node.bits)
        case NodeKind.LIMITED:
            factor, level, _, _ = node.constants
            negation = (
                dict.fromkeys(("adder bits", "inverter bits"), node.bits) if factor < 0 else {"delay bits": node.bits}
            )
            return negation | {"comparator bits": operands[0] * (level != 0)}
        case NodeKind.LEAST | NodeKind.GREATEST:
            return dict.fromkeys(("adder bits", "inverter bits", "multiplexer bits"), max(operands))
        case NodeKind.CHOICE:
            return {"multiplexer bits": node.bits}
        case NodeKind.COMPARISON:
            return {"comparator bits": operands[0]}
        case NodeKind.COLUMNS | NodeKind.ROWS:
            return {"flags": 1}
    return {}
