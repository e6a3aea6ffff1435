"""What a wired core will cost, from its plan."""

from collections import Counter

from clausewright import Composite
from clausewright.export.words import signed_width

from ..cost import Chip, Cost, ram_cost, rom_cost
from .circuit import Kind, Node
from .plan import WiredPlan
from .schedule import voting_clauses

_BOX_SIDES = 3  # of the four, about so many need a test
# LUTs for each part that `parts` counts, on an iCE40 and on an ECP5. `benchmarks/cost_model.py` fits and checks them.
_LUTS = {
    "core": (90, 90),
    "adder bits": (1.29, 1.45),
    "inverter bits": (0.61, 0.0),
    "multiplexer bits": (0.88, 0.77),
    "comparator bits": (1.07, 1.05),
    "flags": (1.83, 0.71),
    "delay bits": (0.96, 0.38),
    "memory address bits": (2.43, 2.02),
    "clause inputs": (0.35, 0.35),
    "stages": (0.5, 0.3),
    "clauses": (1.5, 1.5),
    "vote bits": (3.01, 2.4),
    "sum bits": (10.46, 5.61),
}


def wired_cost(plan: WiredPlan, chip: Chip) -> Cost:
    luts = sum(count * part_luts(chip)[name] for name, count in parts(plan).items())
    return Cost(round(luts)) + memories_cost(plan, chip)


def part_luts(chip: Chip) -> dict[str, float]:
    return {name: luts[chip.family == "ecp5"] for name, luts in _LUTS.items()}


def memories_cost(plan: WiredPlan, chip: Chip) -> Cost:
    weights, *buffers = _memories(plan)
    return sum((ram_cost(chip, *shape) for shape in buffers), rom_cost(chip, *weights))


def least_luts(model: Composite) -> int:
    """From below, with no plan: a clause has a flag and a place in a ring."""
    return 2 * sum(int(voting_clauses(specialist).sum()) for specialist in model.specialists)


def _memories(plan: WiredPlan) -> list[tuple[int, int]]:
    """The (width, depth) of the weights, and then of each buffer."""
    shapes = [(plan.schedule.lanes * signed_width(plan.schedule.weights), plan.schedule.steps)]
    for front in plan.fronts:
        shapes.append((front.source.payload_bits, front.queue_depth))
        shapes += [(sum(each.bits for each in segments), depth) for depth, segments in front.delays.memories.items()]
    return shapes


def parts(plan: WiredPlan) -> Counter[str]:
    counts = Counter({"core": len(plan.fronts), "sum bits": plan.ports.sum_bits})
    counts["vote bits"] = plan.schedule.lanes * signed_width(plan.schedule.weights)
    counts["memory address bits"] = sum(depth.bit_length() for _, depth in _memories(plan))
    for front in plan.fronts:
        nodes = front.delays.nodes
        for node in nodes.values():
            counts.update(_node_parts(node, [nodes[tap.node].bits for tap in node.operands]))
        counts["delay bits"] += sum(each.bits * each.registers for each in front.delays.segments)
        for window in front.windows.values():
            lanes, clauses = window.stages.shape
            counts["clause inputs"] += lanes * int(window.lengths.sum() + _BOX_SIDES * clauses)
            counts["stages"] += int(window.stages.sum()) - lanes * clauses
            counts["clauses"] += clauses
    return counts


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
