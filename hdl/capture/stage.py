"""A capture's hardware as a core sees it: its timing, its cost, and the block that adds flow control to its gates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from amaranth import EnableInserter, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright.arrays import Integers
from clausewright.capture import Capture

from ..cost import Chip, Cost, logic_cost
from ..pipeline import advance, counter, transfer, wire


class StageOutputs(NamedTuple):
    """The outputs of a stage's gates."""

    takes: Value
    """Whether a beat that is offered now is taken."""
    pixel: Value
    valid: Value


class CaptureStage(ABC):
    """The plan of a capture's pipeline. It stalls as a whole whenever the core leaves its output pixel waiting."""

    capture: Capture
    beat_clocks: int
    """The clocks from one input beat to the next."""
    offers: Integers
    """For each pixel of the image, the clocks from the first beat until it is offered, if nothing stalls."""

    @property
    def beats(self) -> int:
        return self.capture.input_shape[0] * self.capture.input_shape[1]

    @property
    def period(self) -> int:
        return self.beats * self.beat_clocks

    def cost(self, chip: Chip) -> Cost:
        return logic_cost(chip, "capture", self.parts()) + self.memory_cost(chip)

    @abstractmethod
    def parts(self) -> Mapping[str, int]:
        """How many there are of each part that a family's `lut_prices` lists for a capture."""

    @abstractmethod
    def memory_cost(self, chip: Chip) -> Cost: ...

    @abstractmethod
    def build(self, m: Module, beat: Value, offered: Value) -> StageOutputs:
        """Adds the gates to `m`, with no flow control."""


class CaptureBlock(wiring.Component):
    """Takes raw input while `open`, and gives the image. After each frame it stalls for `rest` more clocks."""

    def __init__(self, stage: CaptureStage, rest: int = 0) -> None:
        self._stage, self._rest = stage, rest
        raw, image = (
            stream.Signature(8 * shape[2]) for shape in (stage.capture.input_shape, stage.capture.image_shape)
        )
        super().__init__({"i": In(raw), "o": Out(image), "open": In(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m, pipeline = Module(), Module()
        moving, welcome = advance(m, self.o), wire(m, "welcome", self.open & ~self._resting(m))
        flow = self._stage.build(pipeline, self.i.payload, wire(m, "offered", self.i.valid & welcome))
        m.submodules.pipeline = EnableInserter(moving)(pipeline)
        m.d.comb += self.i.ready.eq(moving & welcome & flow.takes)
        m.d.comb += [self.o.payload.eq(flow.pixel), self.o.valid.eq(flow.valid)]
        return m

    def _resting(self, m: Module) -> Signal:
        resting = Signal()
        if self._rest:
            take = transfer(m, "take", self.i)
            _, last_beat = counter(m, "beat", take, self._stage.beats)
            _, rested = counter(m, "rest", resting, self._stage.beat_clocks - 1 + self._rest)
            m.d.sync += resting.eq(take & last_beat | resting & ~rested)
        return resting


def connect_input(
    m: Module, port: stream.Interface, stage: CaptureStage | None, *, rest: int = 0, enabled: Value | int = 1
) -> stream.Interface:
    """Returns the stream of the image's pixels. `port` is the input of the component whose module is `m`."""
    if stage is None:
        return wiring.flipped(port)
    m.submodules.capture = block = CaptureBlock(stage, rest)
    wiring.connect(m, wiring.flipped(port), block.i)
    m.d.comb += block.open.eq(enabled)
    return block.o
