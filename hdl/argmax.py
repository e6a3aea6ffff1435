"""The argmax block, which finds the class with the greatest sum and tests whether it leads by the margin."""

from amaranth import Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .cost import Chip, Cost, logic_cost
from .pipeline import advance, registered, successor
from .ports import result_layout


def slack_for(margin: int, sum_bits: int) -> int:
    """The greatest lead over the runner-up that still gives the answer "unsure"."""
    return min(margin, 1 << sum_bits) - 1


def slack_shape(sum_bits: int) -> Shape:
    return signed(sum_bits + 1)


def margin_cost(chip: Chip, sum_bits: int, *, loaded: bool = False) -> Cost:
    return logic_cost(chip, "margin", {"margin": 1, "sum bits": sum_bits, "loaded bits": sum_bits * loaded})


class Argmax(wiring.Component):
    """Passes each class's sum on, with the best class so far. A tie goes to the lowest class.

    With `unsure`, the last beat has `classes` in place of a best class that leads by no more than `slack`. The input
    `slack` must be stable from an image's first sum until `comparing` falls after its last.
    """

    def __init__(self, classes: int, sum_bits: int, unsure: bool = False) -> None:
        self._classes, self._unsure = classes, unsure
        results = stream.Signature(result_layout(classes + unsure, sum_bits))
        margin = {"slack": In(slack_shape(sum_bits)), "comparing": Out(1)} if unsure else {}
        super().__init__({"i": In(stream.Signature(signed(sum_bits))), "o": Out(results), **margin})

    @staticmethod
    def latency(unsure: bool) -> int:
        return 1 + unsure

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o.signature.create(path=("ranked",)) if self._unsure else self.o
        index, greatest = Signal(range(self._classes)), Signal.like(i.payload, reset_less=True)
        m.d.comb += i.ready.eq(advance(m, self.o))
        with m.If(i.ready):
            m.d.sync += o.valid.eq(i.valid)
            with m.If(i.valid):
                m.d.sync += [o.payload.sum.eq(i.payload), o.payload.last.eq(index == self._classes - 1)]
                m.d.sync += index.eq(successor(index, self._classes))
                # Yosys makes a carry chain of a subtraction, but a slower chain of LUTs of a short comparison.
                with m.If((index == 0) | (greatest - i.payload)[-1]):
                    m.d.sync += [o.payload.best.eq(index), greatest.eq(i.payload)]
        if self._unsure:
            self._test_margin(m, o, greatest - i.payload, index == 0)
        return m

    def _test_margin(self, m: Module, ranked: stream.Interface, gap: Value, first: Value) -> None:
        """A new leader's runner-up is the old leader, so each sum's `gap` to the greatest before it is enough."""
        o, close, held = self.o, Signal(reset_less=True), Signal.like(ranked.payload, name="held", reset_less=True)
        with m.If(self.i.ready):
            gap, first = registered(m, gap), registered(m, first)
            m.d.sync += o.valid.eq(ranked.valid)
            with m.If(ranked.valid):
                near = ~(self.slack - gap)[-1] & ~(self.slack + gap)[-1]
                m.d.sync += [held.eq(ranked.payload), close.eq(~first & (near | close & ~gap[-1]))]
        m.d.comb += [o.payload.sum.eq(held.sum), o.payload.last.eq(held.last), self.comparing.eq(ranked.valid)]
        m.d.comb += o.payload.best.eq(Mux(held.last & close, self._classes, held.best))
