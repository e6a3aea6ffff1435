"""The arithmetic of the views, for one strip of the image."""

from amaranth import Cat, Module, Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import register
from .dimensions import Dimensions
from .microcode import Microcode
from .passes import Kind
from .stages import later, selected

PICK, SHIFT, SLOPE, FOLD = range(4)
"""A lane's stages."""


def control_layout(code: Microcode) -> data.StructLayout:
    flags = ("reading", "above", "below", "clamped", "inside", "extend")
    slopes = ("drop_negative", "negate_negative", "drop_positive", "negate_positive")
    return data.StructLayout({**dict.fromkeys((*flags, *slopes), 1), "shift": range(len(code.shifts))})


class Lane(wiring.Component):
    """Folds a value a clock into `total`, which returns to `constant` on a clock with no read, or in a comparison."""

    def __init__(self, engine: Dimensions, code: Microcode, index: int) -> None:
        self._engine, self._code, self._index = engine, code, index
        self._value = signed(engine.passes.value_bits)
        super().__init__(
            {
                "controls": In(control_layout(code)).array(FOLD),
                "values": In(data.ArrayLayout(engine.word_bits, engine.lanes)),
                "kind": In(2),
                "constant": In(self._value),
                "total": Out(self._value),
                "reaches": Out(1),  # whether the value at the last stage is at least `total`
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, index, values = Module(), self._index, self.values
        picked, shifted, sloped, total = (
            register(self._value, name) for name in ("picked", "shifted", "sloped", "folded")
        )

        control = self.controls[PICK]
        first, last = index == 0, index == self._engine.lanes - 1
        word = values[index]
        if not first:
            word = Mux(control.above, values[index - 1], word)
        if not last:
            word = Mux(control.below, values[index + 1], word)
        m.d.sync += picked.eq(Cat(word, word[-1] & control.extend).as_signed())
        at_border = Mux(control.above, first, last)
        counts = Mux(control.above | control.below, control.clamped == at_border, control.inside)

        control, negative = self.controls[SHIFT], picked[-1]
        selected(m, control.shift, [picked.shift_left(shift) for shift in self._code.shifts], shifted)
        drop = later(m, "drop", Mux(negative, control.drop_negative, control.drop_positive))
        negate = later(m, "negate", Mux(negative, control.negate_negative, control.negate_positive))

        m.d.sync += sloped.eq(Mux(drop, 0, (shifted ^ negate.replicate(len(shifted))) + negate))
        restart = later(m, "restart", ~self.controls[SLOPE].reading | (self.kind == Kind.COMPARE))
        counts = later(m, "counts", counts, FOLD)

        sums, greatest = (later(m, kind.name.lower(), self.kind == kind) for kind in (Kind.SUM, Kind.GREATEST))
        m.d.comb += [self.reaches.eq(sloped >= total), self.total.eq(total)]
        with m.If(restart | counts & (sums | (self.reaches == greatest))):
            m.d.sync += total.eq(Mux(restart, self.constant, Mux(sums, total + sloped, sloped)))
        return m
