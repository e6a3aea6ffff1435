"""What a circuit is made of, for the cost model."""

from collections import Counter

from .delays import Delays
from .nodes import Kind, Node


def circuit_parts(delays: Delays) -> Counter[str]:
    counts = Counter({"delay bits": sum(each.bits * each.registers for each in delays.segments)})
    for node in delays.nodes.values():
        counts.update(_node_parts(node, [delays.nodes[tap.node].bits for tap in node.operands]))
    return counts


def circuit_memories(delays: Delays) -> list[tuple[int, int]]:
    """The (width, depth) of each."""
    return [(sum(each.bits for each in segments), depth) for depth, segments in delays.memories.items()]


def _node_parts(node: Node, operands: list[int]) -> dict[str, int]:
    match node.kind:
        case Kind.INPUT:
            return {"delay bits": node.bits}
        case Kind.SUM:
            negated = sum(bits for bits, factor in zip(operands, node.constants, strict=True) if factor < 0)
            return {"adder bits": node.bits, "inverter bits": negated}
        case Kind.ABSOLUTE:
            return dict.fromkeys(("adder bits", "inverter bits", "multiplexer bits"), node.bits)
        case Kind.LIMITED:
            factor, level, _, _ = node.constants
            negation = (
                dict.fromkeys(("adder bits", "inverter bits"), node.bits) if factor < 0 else {"delay bits": node.bits}
            )
            return negation | {"comparator bits": operands[0] * (level != 0)}
        case Kind.LEAST | Kind.GREATEST:
            return dict.fromkeys(("adder bits", "inverter bits", "multiplexer bits"), max(operands))
        case Kind.CHOICE:
            return {"multiplexer bits": node.bits}
        case Kind.COMPARISON:
            return {"comparator bits": operands[0]}
        case Kind.COLUMNS | Kind.ROWS:
            return {"flags": 1}
    return {}
