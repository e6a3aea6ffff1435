"""A front's circuit, in gates."""

from functools import reduce

from amaranth import Const, Module, Mux, Shape, Signal, Value

from ..pipeline import concatenate, runs
from .circuit import Kind, Node, Tap
from .front import Front
from .line_delay import line_delay
from .pacer import Pacer

_MEMORY_SEGMENTS = 512  # simulators limit the width of a word


def build_datapath(m: Module, front: Front, pacer: Pacer) -> dict[Tap, Value]:
    """Gives every tap that something reads. Nothing is reset: flags say when a value counts."""
    delays, values = front.delays, dict[Tap, Value]()

    def register(number: int, delay: int) -> Signal:
        node = delays.nodes[number]
        name = f"{node.kind.name.lower()}{number}" + f"_{delay}" * bool(delay)
        signal = values[Tap(number, delay)] = Signal(Shape(node.bits, node.bounds[0] < 0), name=name, reset_less=True)
        return signal

    for number in delays.nodes:
        register(number, 0)
    for segment in delays.segments:
        for delay in range(segment.start + max(1, segment.stored), segment.stop + 1):
            register(segment.node, delay)

    for length, segments in delays.memories.items():
        for index, run in enumerate(runs(segments, _MEMORY_SEGMENTS)):
            entering = concatenate([values[Tap(each.node, each.start)] for each in run])
            leaving = line_delay(m, f"lines{length}_{index}", entering, pacer.tick, length)
            m.d.comb += concatenate([values[Tap(each.node, each.start + length)] for each in run]).eq(leaving)

    moves = [
        values[Tap(each.node, delay + 1)].eq(values[Tap(each.node, delay)])
        for each in delays.segments
        for delay in range(each.start + each.stored, each.stop)
    ]
    for number, node in delays.nodes.items():
        statement = values[Tap(number, 0)].eq(_value(node, [values[tap] for tap in node.operands], front, pacer))
        if node.kind == Kind.SHIFTED:
            m.d.comb += statement
        else:
            moves.append(statement)
    with m.If(pacer.tick):
        m.d.sync += moves
    return values


def _value(node: Node, operands: list[Value], front: Front, pacer: Pacer) -> Value:
    match node.kind, operands, node.constants:
        case Kind.INPUT, [], [offset]:
            return pacer.beat[offset : offset + node.bits]
        case Kind.SUM, _, factors:
            first, *rest = sorted(zip(factors, operands, strict=True), key=lambda term: -term[0])
            return reduce(_plus, rest, _times(*first))
        case Kind.SHIFTED, [value], [shift]:
            return value.shift_right(shift)
        case Kind.ABSOLUTE, [value], []:
            return Mux(_reaches(value, 0), value, -value)
        case Kind.LIMITED, [value], [factor, level, above, limit]:
            choices = _times(factor, value), limit
            return Mux(_reaches(value, level), *(choices if above else choices[::-1]))
        case Kind.LEAST, [first, second], []:
            return Mux(first < second, first, second)
        case Kind.GREATEST, [first, second], []:
            return Mux(first < second, second, first)
        case Kind.CHOICE, [flag, chosen, otherwise], []:
            return Mux(flag, chosen, otherwise)
        case Kind.COMPARISON, [value], [level, above]:
            return _reaches(value, level) if above else ~_reaches(value, level)
        case Kind.BETWEEN, [past_start, past_stop], []:
            return past_start & ~past_stop
        case Kind.COLUMNS, [], places:
            return _among(pacer.place, set(places))
        case Kind.ROWS, [], [time, *lines]:
            later, place = divmod(time, front.line_ticks)
            on, before = (_among(pacer.line, {(y + later + k) % front.lines for y in lines}) for k in (0, 1))
            return Mux(_among(pacer.place, set(range(place))), before, on) if place else on
    raise AssertionError(f"{node} has no gates")


def _times(factor: int, value: Value) -> Value:
    magnitude = value.shift_left(abs(factor).bit_length() - 1)
    return magnitude if factor > 0 else -magnitude


def _plus(total: Value, term: tuple[int, Value]) -> Value:
    factor, value = term
    return total + _times(factor, value) if factor > 0 else total - _times(-factor, value)


def _reaches(value: Value, level: int) -> Value:
    return ~value[-1] if level == 0 and value.shape().signed else value >= level


def _among(counter: Value, numbers: set[int]) -> Value:
    if not numbers or not len(counter):
        return Const(bool(numbers), 1)
    return Const(sum(1 << number for number in numbers), 1 << len(counter)).bit_select(counter, 1)
