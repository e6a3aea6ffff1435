"""The bench's first act: it times the core at full rate, and then resets it in the middle of its work."""

from amaranth import Elaboratable, Module, Signal

from clausewright.hdl import Ports
from clausewright.hdl.pipeline import register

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
        self.latency, self.cycles_per_image = register(CLOCK_BITS, "latency"), register(CLOCK_BITS, "period")
        self.holding, self.reset, self.over = register(1, "holding"), register(1, "reset", 1), register(1, "over")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        classes, hold = self._ports.classes, max(each.beats for each in self._ports.inputs) // 2 + 1
        age, mark = register(CLOCK_BITS, "age"), register(CLOCK_BITS, "mark")
        answers, held = register(range(2 * classes + 2), "answers"), register(range(hold + 3), "held")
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
