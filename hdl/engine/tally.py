"""One clause unit's class sums."""

from amaranth import Module, Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..pipeline import register
from .dimensions import Dimensions
from .stages import later

SUM_LATENCY = 2
LEAST_LITERALS = SUM_LATENCY
"""A shorter clause repeats a literal. Its slot would otherwise be read before the last clause's sums were written."""


def slot_sums(engine: Dimensions) -> data.ArrayLayout:
    return data.ArrayLayout(signed(engine.sum_bits), engine.slot_weights)


class Tally(wiring.Component):
    """Gives the `sums` of `slot`, shifted up by a weight's width if `shift`, two clocks later.
    On that clock it can `add` `weights` to them.
    """

    def __init__(self, engine: Dimensions) -> None:
        self._engine = engine
        super().__init__(
            {
                "slot": In(range(engine.slots)),
                "shift": In(1),
                "sums": Out(slot_sums(engine)),
                "add": In(1),
                "weights": In(data.ArrayLayout(signed(engine.weight_bits), engine.slot_weights)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        # What is read from a slot as it is written is never used.
        attrs = {"ram_style": "block" if engine.slots > 1 else "logic", "no_rw_check": 1}
        m.submodules.memory = memory = Memory(shape=slot_sums(engine), depth=max(2, engine.slots), init=[], attrs=attrs)
        write, read = memory.write_port(), memory.read_port()
        shift, sums = later(m, "shift", self.shift), register(slot_sums(engine), "present")
        m.d.comb += [read.addr.eq(self.slot), self.sums.eq(sums)]
        m.d.comb += [write.addr.eq(later(m, "slot", self.slot, SUM_LATENCY)), write.en.eq(self.add)]
        for index, stored in enumerate(read.data):
            m.d.sync += sums[index].eq(Mux(shift, stored.shift_left(engine.weight_bits), stored))
            m.d.comb += write.data[index].eq(sums[index] + self.weights[index])
        return m
