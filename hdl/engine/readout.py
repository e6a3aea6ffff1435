"""Adds up the clause units' sums, one class after another."""

from amaranth import Module, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..pipeline import register, runs, successor
from .dimensions import Dimensions
from .stages import later, selected
from .tally import SUM_LATENCY, slot_sums


def class_clocks(engine: Dimensions) -> int:
    """To read a slot, pick a class, add the units in pairs, and hand the sum on."""
    return SUM_LATENCY + 1 + exact_log2(engine.units) + 1


class Readout(wiring.Component):
    def __init__(self, engine: Dimensions) -> None:
        self._engine = engine
        super().__init__(
            {
                "start": In(1),
                "busy": Out(1),
                "slot": Out(range(engine.slots)),
                "sums": In(slot_sums(engine)).array(engine.units),
                "o": Out(stream.Signature(signed(engine.sum_bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        column, clock = Signal(range(engine.slot_weights)), Signal(range(class_clocks(engine)))
        addends = [register(signed(engine.sum_bits), f"unit{unit}") for unit in range(engine.units)]
        for sums, addend in zip(self.sums, addends, strict=True):
            selected(m, column, list(sums), addend)
        while len(addends) > 1:
            addends = [later(m, "pair", (first + second)[:-1].as_signed()) for first, second in runs(addends, 2)]
        m.d.comb += self.o.payload.eq(addends[0])

        with m.If(self.start):
            m.d.sync += self.busy.eq(1)
        with m.If(self.busy & ~self.o.valid):
            m.d.sync += [clock.eq(clock + 1), self.o.valid.eq(clock == class_clocks(engine) - 2)]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [self.o.valid.eq(0), clock.eq(0), column.eq(successor(column, engine.slot_weights))]
            with m.If(column == engine.slot_weights - 1):
                m.d.sync += self.slot.eq(self.slot + 1)
            with m.If((self.slot == engine.slots - 1) & (column == (engine.classes - 1) % engine.slot_weights)):
                m.d.sync += [self.busy.eq(0), self.slot.eq(0), column.eq(0)]
        return m
