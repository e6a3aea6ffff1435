"""The gates that quantise sensor readings, and the guard that makes the answer "unsure" after a NaN."""

from math import prod

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from clausewright.capture import Capture, Readings
from clausewright.errors import require

from ..cost import Chip, Cost, logic_cost, rom_cost
from ..pipeline import counter, delayed, registered, transfer, wire
from ..ports import PIXELS, RESULTS
from .stage import CaptureStage, StageOutputs

MAX_LEVELS = 1 << 19  # far more than any of our chips holds
_STAGES = 3  # from the fetch of a level to its comparison's result


class ReadingsStage(CaptureStage):
    """Counts the levels that each reading reaches, testing one level a clock.

    Every reading is tested against as many levels as the feature that has most. The padding is never reached.
    """

    def __init__(self, readings: Readings) -> None:
        self.capture, self._floats, self._bits = readings, readings.floats, 8 * readings.dtype.itemsize
        self.beat_clocks = max(1, *map(len, readings.levels))
        require(
            self.period <= MAX_LEVELS,
            f"{self.beats:,} readings of up to {self.beat_clocks} levels need a ROM of {self.period:,} words, and a "
            f"core takes at most {MAX_LEVELS:,}; use fewer features or levels",
        )
        self.offers = self.beat_clocks * np.arange(1, self.beats + 1) + _STAGES
        # Negated, so that one sum's sign is the comparison.
        negated = np.full((self.beats, self.beat_clocks), -(1 << self._bits - 1))
        for row, levels in zip(negated, readings.levels, strict=False):
            row[: len(levels)] = np.negative(levels)
        self._words = negated.ravel()

    def parts(self) -> dict[str, int]:
        return {
            "capture": 1,
            "counter bits": self.period.bit_length() + 2 * self.beat_clocks.bit_length(),
            "adder bits": self._bits,
            "multiplexer bits": self._bits * self._floats,
            "delay bits": self._bits * (2 - self._floats) + self._differing_bits(),
        }

    def memory_cost(self, chip: Chip) -> Cost:
        return rom_cost(chip, self._differing_bits(), self.period)

    def _differing_bits(self) -> int:
        """The bits of the ROM that are not constant. Yosys stores only those."""
        return int(np.bitwise_or.reduce(self._words ^ self._words[0]) & (1 << self._bits) - 1).bit_count()

    def build(self, m: Module, beat: Value, offered: Value) -> StageOutputs:
        first, word = Signal(init=1), Signal(self._bits, reset_less=True)
        step = wire(m, "step", offered | ~first)
        _, last = counter(m, "level", step, self.beat_clocks)
        m.submodules.levels = levels = Memory(shape=signed(self._bits), depth=self.period, init=self._words.tolist())
        negated = levels.read_port()
        m.d.comb += negated.addr.eq(counter(m, "place", step, self.period)[0])
        with m.If(step):
            m.d.sync += first.eq(last)
        with m.If(first):
            m.d.sync += word.eq(beat)

        key = Cat(word[:-1] ^ word[-1].replicate(self._bits - 1), word[-1]) if self._floats else word
        reached = registered(m, ~(registered(m, key.as_signed()) + registered(m, negated.data))[-1])
        count = Signal(range(self.beat_clocks + 1), reset_less=True)
        # Clocks with no step come only between readings, so what they add is never seen.
        m.d.sync += count.eq(Mux(delayed(m, first, _STAGES), 0, count) + reached)
        return StageOutputs(first, count, delayed(m, step & last, _STAGES + 1))


def float_readings(capture: Capture | None) -> Readings | None:
    """The capture, if a core that takes it needs a `NanGuard`."""
    return capture if isinstance(capture, Readings) and capture.floats else None


def guard_cost(readings: Readings, depth: int, chip: Chip) -> Cost:
    counter_bits = (prod(readings.image_shape) - 1).bit_length()
    return logic_cost(chip, "NaN guard", {"guard": 1, "rows": depth, "counter bits": counter_bits})


class NanGuard(wiring.Component):
    """Passes results on, with `classes` as the answer to each row of readings that held a NaN.

    It sees each `reading` that the core has `taken`, and queues a flag for each row until its last result leaves.
    With `depth` rows in flight it has no `room`, and the core must take nothing.
    """

    def __init__(self, readings: Readings, depth: int, classes: int, given: data.Layout, result: data.Layout) -> None:
        self._readings, self._depth, self._classes = readings, depth, classes
        watching = {"reading": In(32), "taken": In(1), "room": Out(1, init=1)}
        super().__init__({**watching, "i": In(stream.Signature(given)), "o": Out(stream.Signature(result))})

    def elaborate(self, platform: object) -> Module:
        m, i, o, depth = Module(), self.i, self.o, self._depth
        beats, features = prod(self._readings.image_shape), self._readings.features
        beat, last = counter(m, "beat", self.taken, beats)
        nan = self.reading[23:31].all() & self.reading[:23].any()
        if features < beats:  # what only fills up the row may be anything
            nan &= beat < features
        seen, flags, rows = Signal(), Signal(depth), Signal(range(depth + 1))
        push, pop = wire(m, "push", self.taken & last), wire(m, "pop", transfer(m, "give", o) & o.payload.last)
        with m.If(self.taken):
            m.d.sync += seen.eq((seen | nan) & ~last)
        with m.If(push):
            m.d.sync += flags.eq(Cat(seen | nan, flags[:-1]))
        with m.If(push != pop):
            m.d.sync += [rows.eq(rows + Mux(push, 1, -1)), self.room.eq(pop | (rows != depth - 1))]

        oldest = Cat(0, flags).bit_select(rows, 1)
        m.d.comb += [i.ready.eq(o.ready), o.valid.eq(i.valid)]
        m.d.comb += [o.payload.sum.eq(i.payload.sum), o.payload.last.eq(i.payload.last)]
        m.d.comb += o.payload.best.eq(Mux(i.payload.last & oldest, self._classes, i.payload.best))
        return m


def connect_results(
    m: Module, core: wiring.Component, results: stream.Interface, stage: CaptureStage | None, classes: int, depth: int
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
