"""What a core needs to know of a capture, with no gates made."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from amaranth import Const, Module, Mux, Signal, Value

from clausewright.arrays import Integers
from clausewright.capture import Capture

from ..cost import Chip, Cost, priced

# LUTs for each part, on an iCE40 and on an ECP5. `benchmarks/capture_cost.py` fits and checks them.
PART_LUTS = {
    "capture": (10, 0),
    "counter bits": (2.49, 2.86),
    "adder bits": (0.98, 1.32),
    "inverter bits": (1.02, 0.0),
    "multiplexer bits": (1.23, 0.65),
    "delay bits": (0.75, 0.0),
}


class StageOutputs(NamedTuple):
    """The outputs of a stage's gates."""

    takes: Value
    """Whether a beat that is offered now is taken."""
    pixel: Value
    valid: Value


class Stage(ABC):
    """A pipeline that moves as a whole, on every clock but those on which the core leaves its pixel waiting."""

    capture: Capture
    beat_clocks: int
    """From one beat to the next."""
    offers: Integers
    """For each pixel of the image, the clocks from the first beat until it is offered, if nothing waits."""

    @property
    def beats(self) -> int:
        return self.capture.input_shape[0] * self.capture.input_shape[1]

    @property
    def period(self) -> int:
        return self.beats * self.beat_clocks

    def cost(self, chip: Chip) -> Cost:
        return priced(self.parts(), PART_LUTS, chip) + self.memory_cost(chip)

    @abstractmethod
    def parts(self) -> Mapping[str, int]:
        """How many there are of each thing in `PART_LUTS`."""

    @abstractmethod
    def memory_cost(self, chip: Chip) -> Cost: ...

    @abstractmethod
    def build(self, m: Module, beat: Value, offered: Value) -> StageOutputs:
        """Adds the gates to `m`, as if nothing ever waited."""


def counter(m: Module, name: str, step: Value, period: int) -> tuple[Value, Value]:
    """Counts steps round and round. It also gives a register that is high on the last count."""
    if period == 1:
        return Const(0, 1), Const(1, 1)
    count, last = Signal(range(period), name=name), Signal(name=f"last_{name}")
    with m.If(step):
        m.d.sync += [count.eq(Mux(last, 0, count + 1)), last.eq(count == period - 2)]
    return count, last
