"""Turns a planned circuit into gates: its registers, its arithmetic and its line buffers."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import groupby

from amaranth import Const, Module, Mux, Signal, Value

from .circuit import Delays, Node, NodeKind, Segment, Tap
from .pipeline import batched, concatenate, dual_port_ram, successor


def _line_buffer(m: Module, name: str, value: Value, step: Value, depth: int) -> Value:
    """What `value` was `depth` steps ago, where a step is a clock with `step` high. `depth` is 2 or more."""
    write, read = dual_port_ram(m, name, len(value), depth)
    # Reading a step ahead hides the memory's own latency.
    ahead, behind = Signal(range(depth), name=f"{name}_ahead", init=1), Signal(range(depth), name=f"{name}_behind")
    m.d.comb += [write.addr.eq(behind), write.data.eq(value), write.en.eq(step), read.addr.eq(ahead), read.en.eq(step)]
    with m.If(step):
        m.d.sync += [ahead.eq(successor(ahead, depth)), behind.eq(ahead)]
    return read.data


WORD_BITS = 64  # simulators move a machine word as quickly as one bit
_MEMORY_SEGMENTS = 512  # they also limit the width of a memory


class Datapath:
    """Adds a circuit's registers and memories to `m`. Nothing is reset: flags say when a value counts.

    `source` gives the value of each node that has no operands.
    """

    def __init__(self, m: Module, delays: Delays, tick: Value, source: Callable[[Node], Value]) -> None:
        self._nodes, self.tick = delays.nodes, tick
        self._places: dict[Tap, tuple[Value, int]] = {}
        heads = {
            number: Signal(node.bits, name=f"{node.kind.name.lower()}{number}", reset_less=True)
            for number, node in self._nodes.items()
        }
        for number, head in heads.items():
            self._place([Tap(number, 0)], head)

        words = [
            (self._place(taps, Signal(self._bits(taps), name=f"delay{taps[0].delay}_", reset_less=True)), taps)
            for taps in self._words(delays.segments)
        ]
        lines: list[tuple[Signal, list[Tap]]] = []
        for length, segments in delays.memories.items():
            for run in batched(segments, _MEMORY_SEGMENTS):
                entering = Signal(sum(each.bits for each in run), name="entering")
                leaving = _line_buffer(m, f"lines{len(lines)}", entering, tick, length)
                self._place([Tap(each.node, each.start + length) for each in run], leaving)
                lines.append((entering, [Tap(each.node, each.start) for each in run]))
        m.d.comb += [entering.eq(self.gather(taps)) for entering, taps in lines]

        moves = [word.eq(self.gather([Tap(node, delay - 1) for node, delay in taps])) for word, taps in words]
        for number, node in self._nodes.items():
            operands = list(map(self.number, node.operands))
            statement = heads[number].eq(_value(node, operands) if operands else source(node))
            if node.kind == NodeKind.SHIFTED:
                m.d.comb += statement
            else:
                moves.append(statement)
        with m.If(tick):
            m.d.sync += moves

    def gather(self, taps: Sequence[Tap]) -> Value:
        """The bits of `taps`, concatenated from as few slices as possible."""
        slices: list[tuple[Value, int, int]] = []
        for tap in taps:
            word, start = self._places[tap]
            stop = start + self._nodes[tap.node].bits
            if slices and slices[-1][0] is word and slices[-1][2] == start:
                start = slices.pop()[1]
            slices.append((word, start, stop))
        return concatenate([word[start:stop] for word, start, stop in slices])

    def number(self, tap: Tap) -> Value:
        """The value of `tap`, which is signed if its node can be negative."""
        bits = self.gather([tap])
        return bits.as_signed() if self._nodes[tap.node].bounds[0] < 0 else bits

    def _bits(self, taps: Sequence[Tap]) -> int:
        return sum(self._nodes[tap.node].bits for tap in taps)

    def _place(self, taps: Sequence[Tap], word: Value) -> Value:
        offset = 0
        for tap in taps:
            self._places[tap] = word, offset
            offset += self._nodes[tap.node].bits
        return word

    def _words(self, segments: Sequence[Segment]) -> Iterator[list[Tap]]:
        """The delay registers, with those of equal delay together, since they mostly move together."""
        taps = [Tap(each.node, each.stop - back) for each in segments for back in range(each.registers)]
        for _, equals in groupby(sorted(taps, key=lambda tap: tap[::-1]), key=lambda tap: tap.delay):
            word: list[Tap] = []
            for tap in equals:
                if word and self._bits([*word, tap]) > WORD_BITS:
                    yield word
                    word = []
                word.append(tap)
            yield word


def _value(node: Node, operands: list[Value]) -> Value:
    match node.kind, operands, node.constants:
        case NodeKind.SUM, _, factors:
            first, *rest = sorted(zip(factors, operands, strict=True), key=lambda term: -term[0])
            return reduce(plus, rest, _times(*first))
        case NodeKind.SHIFTED, [value], [shift]:
            return value.shift_right(shift)
        case NodeKind.ABSOLUTE, [value], []:
            return Mux(_reaches(value, 0), value, -value)
        case NodeKind.LIMITED, [value], [factor, level, above, limit]:
            choices = _times(factor, value), limit
            return Mux(_reaches(value, level), *(choices if above else choices[::-1]))
        case NodeKind.LEAST, [first, second], []:
            return Mux(first < second, first, second)
        case NodeKind.GREATEST, [first, second], []:
            return Mux(first < second, second, first)
        case NodeKind.CHOICE, [flag, chosen, otherwise], []:
            return Mux(flag, chosen, otherwise)
        case NodeKind.COMPARISON, [value], [level, above]:
            return _reaches(value, level) if above else ~_reaches(value, level)
    raise AssertionError(f"{node} has no gates")


def _times(factor: int, value: Value) -> Value:
    magnitude = value.shift_left(abs(factor).bit_length() - 1)
    return magnitude if factor > 0 else -magnitude


def plus(total: Value, term: tuple[int, Value]) -> Value:
    """Adds a (factor, value) term to `total`. The factor is plus or minus a power of two."""
    factor, value = term
    return total + _times(factor, value) if factor > 0 else total - _times(-factor, value)


def _reaches(value: Value, level: int) -> Value:
    """`value >= level`. It is a constant where only one answer is possible, since linters warn of such comparisons."""
    bits, signed = len(value), value.shape().signed
    least, greatest = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    if not least < level <= greatest:
        return Const(level <= least, 1)
    return ~value[-1] if level == 0 else value >= level
