"""Weighs a block's sums into a pixel's channels, by shifts and additions."""

from collections import Counter
from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value

from clausewright.capture import Camera

from ..circuit.arithmetic import weighted_sum
from ..circuit.datapath import Datapath, plus
from ..circuit.delays import Delays
from ..circuit.nodes import Circuit, Kind, Node, Tap, Wire
from ..circuit.parts import circuit_memories, circuit_parts
from ..pipeline import registered


class Colours:
    def __init__(self, camera: Camera) -> None:
        (fields, weights, self._offsets, self._shift), circuit = camera.colouring, Circuit()
        most = [field.mask * camera.area for field in fields]
        self._inputs = [circuit.number(Node(Kind.INPUT, (), (k,), (0, top))) for k, top in enumerate(most)]
        self._channels = [
            weighted_sum(circuit, [(w, Wire(node, 0)) for w, node in zip(row, self._inputs, strict=True) if w])
            for row in weights
        ]
        self._time = max(wire.time for wire in self._channels)
        self._delays = Delays(circuit, [wire.at(self._time) for wire in self._channels])
        self._ranges = []
        for row, offset in zip(weights, self._offsets, strict=True):
            terms = [weight * top for weight, top in zip(row, most, strict=True)]
            low, high = (offset + sum(pick(term, 0) for term in terms) >> self._shift for pick in (min, max))
            self._ranges.append(range(min(low, 0), max(high, 255) + 1))
        self._clips = any(each != range(256) for each in self._ranges)
        self.stages = 1 + self._time + 1 + self._clips
        self.memories = circuit_memories(self._delays)

    def parts(self) -> Counter[str]:
        bits = 8 * len(self._channels)
        rounding = "adder bits" if any(self._offsets) else "delay bits"
        return circuit_parts(self._delays) + Counter({rounding: bits, "multiplexer bits": bits * self._clips})

    def build(self, m: Module, sums: Sequence[Value]) -> tuple[Value, Value]:
        """The pixel, and the registers that hold `sums` a clock later."""
        datapath = Datapath(m, self._delays, Const(1), lambda node: sums[node.constants[0]])
        channels = []
        for wire, offset, bounds in zip(self._channels, self._offsets, self._ranges, strict=True):
            value = Signal(bounds, name="channel", reset_less=True)
            total = plus(Const(offset), (wire.factor, datapath.number(wire.at(self._time))))
            m.d.sync += value.eq(total.shift_right(self._shift))
            channels.append(registered(m, _clipped(value)) if self._clips else value)
        return Cat(channels), datapath.gather([Tap(node, 0) for node in self._inputs])


def _clipped(value: Value) -> Value:
    below = value[-1] if value.shape().signed else Const(0)
    return Mux(below, 0, Mux(value[8:].any(), 255, value[:8])) if len(value) > 8 else value
