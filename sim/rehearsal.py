"""The bench's first act: it times the core at full rate, and then resets it in the middle of its work."""

from amaranth import Elaboratable, Module, Signal
from amaranth.hdl import ShapeLike

from clausewright.hdl import Ports

CLOCK_BITS = 40


class Rehearsal(Elaboratable):
    """`fed` and `answered` say that a beat of an image, or of its results, passes. `stuck` ends it early.

    `latency` is that of the first image. `cycles_per_image` runs from the second image's first result to the
    third's. Each stays 0 until it has been measured. From then on the bench is `holding` results back, for half an
    image; `reset` is then high for one clock, as it is at the start, and `over` rises.
    """

    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self.fed, self.answered, self.stuck = Signal(), Signal(), Signal()
        self.latency, self.cycles_per_image = register("latency", CLOCK_BITS), register("period", CLOCK_BITS)
        self.holding, self.reset, self.over = register("holding", 1), register("reset", 1, 1), register("over", 1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        classes, hold = self._ports.classes, max(each.beats for each in self._ports.inputs) // 2 + 1
        age, mark = register("age", CLOCK_BITS), register("mark", CLOCK_BITS)
        answers, held = register("answers", range(2 * classes + 2)), register("held", range(hold + 3))
        m.d.sync += self.reset.eq(self.holding & (held == hold))
        with m.If(self.holding):
            m.d.sync += held.eq(held + 1)
            with m.If(self.reset):
                m.d.sync += [self.holding.eq(0), self.over.eq(1)]
        with m.Elif(~self.over & ~self.reset):
            with m.If(self.fed | (age != 0)):
                m.d.sync += age.eq(age + 1)
            with m.If(self.stuck):
                m.d.sync += self.holding.eq(1)
            with m.If(self.answered):
                m.d.sync += answers.eq(answers + 1)
                with m.If(answers == classes - 1):
                    m.d.sync += self.latency.eq(age)
                with m.If(answers == classes):
                    m.d.sync += mark.eq(age)
                with m.If(answers == 2 * classes):
                    m.d.sync += [self.cycles_per_image.eq(age - mark), self.holding.eq(1)]
        return m


def register(name: str, shape: ShapeLike, init: int = 0) -> Signal:
    """The reset is the core's alone, so the bench's registers ignore it."""
    return Signal(shape, name=name, init=init, reset_less=True)
