"""Finds the class with the greatest sum."""

from amaranth import Module, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .pipeline import advance, successor
from .ports import result_layout


class Winner(wiring.Component):
    """Passes each class's sum on, with the best class so far. A tie goes to the lowest."""

    latency = 1

    def __init__(self, classes: int, sum_bits: int) -> None:
        self._classes = classes
        results = stream.Signature(result_layout(classes, sum_bits))
        super().__init__({"i": In(stream.Signature(signed(sum_bits))), "o": Out(results)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        index, greatest = Signal(range(self._classes)), Signal.like(i.payload, reset_less=True)
        m.d.comb += i.ready.eq(advance(m, o))
        with m.If(i.ready):
            m.d.sync += o.valid.eq(i.valid)
            with m.If(i.valid):
                m.d.sync += [o.payload.sum.eq(i.payload), o.payload.last.eq(index == self._classes - 1)]
                m.d.sync += index.eq(successor(index, self._classes))
                # Yosys makes a carry chain of a subtraction, but a slower chain of LUTs of a short comparison.
                with m.If((index == 0) | (greatest - i.payload)[-1]):
                    m.d.sync += [o.payload.best.eq(index), greatest.eq(i.payload)]
        return m
