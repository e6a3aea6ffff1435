"""Puts a capture between a core's port and the core itself."""

from amaranth import EnableInserter, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import advance, transfer, wire
from ..ports import PIXELS, RESULTS
from .readings import NanGuard, float_readings
from .stage import Stage, counter


class CaptureBlock(wiring.Component):
    """Takes raw input while `open`, and gives the image. After each frame it takes none for `rest` more clocks."""

    def __init__(self, stage: Stage, rest: int = 0) -> None:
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


def captured(
    m: Module, port: stream.Interface, stage: Stage | None, *, rest: int = 0, enabled: Value | int = 1
) -> stream.Interface:
    """The image's pixels, from the input `port` of the component whose module is `m`."""
    if stage is None:
        return wiring.flipped(port)
    m.submodules.capture = block = CaptureBlock(stage, rest)
    wiring.connect(m, wiring.flipped(port), block.i)
    m.d.comb += block.open.eq(enabled)
    return block.o


def give_results(
    m: Module, core: wiring.Component, results: stream.Interface, stage: Stage | None, classes: int, depth: int
) -> Value | int:
    """Joins `results` to the port of `core`, through a `NanGuard` if it needs one. Gives whether it may take input."""
    port, readings = getattr(core, RESULTS), float_readings(stage.capture if stage else None)
    if readings is None:
        wiring.connect(m, results, wiring.flipped(port))
        return 1
    m.submodules.nan_guard = guard = NanGuard(readings, depth, classes, results.payload.shape(), port.payload.shape())
    wiring.connect(m, results, guard.i)
    wiring.connect(m, guard.o, wiring.flipped(port))
    source = getattr(core, PIXELS)
    m.d.comb += [guard.reading.eq(source.payload), guard.taken.eq(source.valid & source.ready)]
    return guard.room
