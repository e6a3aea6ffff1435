"""Integer arithmetic on a circuit's wires, with one adder or comparator between registers."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..pipeline import runs
from ..signed_digits import signed_powers
from .nodes import BIT, Circuit, Kind, Node, Wire


def add(circuit: Circuit, first: Wire, second: Wire) -> Wire:
    time = max(first.time, second.time)
    wires = sorted((first, second), key=lambda wire: wire.at(time))
    common = min(abs(wire.factor) for wire in wires)

    def node(scale: int) -> Node:
        parts = [wire._replace(factor=wire.factor // scale) for wire in wires]
        low, high = map(sum, zip(*map(circuit.bounds, parts), strict=True))
        return Node(Kind.SUM, tuple(each.at(time) for each in parts), tuple(each.factor for each in parts), (low, high))

    # The sign is left for later where that saves a negation, or where the opposite sum is there already.
    scale = -common if max(first.factor, second.factor) < 0 or node(-common) in circuit else common
    return Wire(circuit.number(node(scale)), time + 1, scale)


def weighted_sum(circuit: Circuit, terms: Iterable[tuple[int, Wire]]) -> Wire:
    """Terms whose weights differ only by sign or by a power of two are added first, and multiplied once."""
    groups = defaultdict(list)
    for weight, wire in terms:
        odd = abs(weight) // (weight & -weight)
        groups[odd].append(wire.times(weight // odd))
    totals = {odd: _earliest_first(circuit, wires) for odd, wires in groups.items()}
    parts = [total.times(power) for odd, total in totals.items() for power in signed_powers(odd, add_three=True)]
    return _earliest_first(circuit, parts)


def run_sum(circuit: Circuit, wires: Sequence[Wire]) -> Wire:
    """For evenly spaced taps of one node. Each pair is then the same node, so a level of the tree is one adder."""
    while len(wires) > 1:
        wires = [add(circuit, *pair) if len(pair) == 2 else pair[0] for pair in runs(wires, 2)]
    return wires[0]


def shifted(circuit: Circuit, wire: Wire, shift: int) -> Wire:
    """Divided by 2 to the power `shift`, and rounded down."""
    if wire.factor % (1 << shift) == 0:
        return wire._replace(factor=wire.factor >> shift)
    wire = _plain(circuit, wire)
    low, high = circuit.bounds(wire)
    node = Node(Kind.SHIFTED, (wire.at(wire.time),), (shift,), (low >> shift, high >> shift))
    return Wire(circuit.number(node), wire.time)


def absolute(circuit: Circuit, wire: Wire) -> Wire:
    low, high = circuit.nodes[wire.node].bounds
    return circuit.add(Kind.ABSOLUTE, [wire], (), (0, max(-low, high))).times(abs(wire.factor))


def limited(circuit: Circuit, wire: Wire, limit: int, floor: bool) -> Wire:
    """Raised to at least `limit` if that is a `floor`, and else lowered to at most it."""
    # On the limit itself either answer will do, and a test of the sign bit is the cheapest.
    level, above = _on_node(wire, limit + (wire.factor < 0))
    low, high = ((max if floor else min)(value, limit) for value in circuit.bounds(wire))
    return circuit.add(Kind.LIMITED, [wire], (wire.factor, level, above == floor, limit), (low, high))


def extreme(circuit: Circuit, wires: Sequence[Wire], greatest: bool) -> Wire:
    kind, pick = (Kind.GREATEST, max) if greatest else (Kind.LEAST, min)

    def match(pair: Sequence[Wire]) -> Wire:
        low, high = map(pick, zip(*map(circuit.bounds, pair), strict=True))
        return circuit.add(kind, sorted(pair), (), (low, high))

    wires = [_plain(circuit, wire) for wire in wires]
    while len(wires) > 1:
        wires = [match(pair) if len(pair) == 2 else pair[0] for pair in runs(wires, 2)]
    return wires[0]


def at_least(circuit: Circuit, wire: Wire, level: int) -> Wire:
    return circuit.add(Kind.COMPARISON, [wire], _on_node(wire, level), BIT)


def aligned(circuit: Circuit, wires: Sequence[Wire]) -> list[Wire]:
    """The same numbers, with one factor."""
    return list(wires) if len({wire.factor for wire in wires}) == 1 else [_plain(circuit, wire) for wire in wires]


def _on_node(wire: Wire, level: int) -> tuple[int, bool]:
    """The (threshold, answer) for which `wire` ≥ `level` if (node ≥ threshold) == answer."""
    return (-(-level // wire.factor), True) if wire.factor > 0 else (level // wire.factor + 1, False)


def _plain(circuit: Circuit, wire: Wire) -> Wire:
    return wire if wire.factor == 1 else circuit.add(Kind.SUM, [wire], (wire.factor,), circuit.bounds(wire))


def _earliest_first(circuit: Circuit, wires: Sequence[Wire]) -> Wire:
    """Their sum, in the order that leaves the fewest waiting and keeps the adders narrow."""
    waiting = sorted((wire.time, abs(wire.factor), wire) for wire in wires)
    while len(waiting) > 1:
        total = add(circuit, heapq.heappop(waiting)[2], heapq.heappop(waiting)[2])
        heapq.heappush(waiting, (total.time, abs(total.factor), total))
    return waiting[0][2]
