"""Counts the levels that each reading reaches, a level a clock."""

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.memory import Memory

from clausewright.capture import Readings
from clausewright.errors import require

from ..cost import Chip, Cost, rom_cost
from ..pipeline import delayed, registered, wire
from .stage import Flow, Stage, counter

MAX_LEVELS = 1 << 19  # far more than any of our chips holds
_STAGES = 3  # from the fetch of a level to its comparison's result


class ReadingsStage(Stage):
    """Every reading gets as many levels as the feature with most. The spare ones are never reached."""

    def __init__(self, readings: Readings) -> None:
        self.capture, self._floats, self._bits = readings, readings.dtype.kind == "f", 8 * readings.dtype.itemsize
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
        """Yosys stores no other."""
        return int(np.bitwise_or.reduce(self._words ^ self._words[0]) & (1 << self._bits) - 1).bit_count()

    def build(self, m: Module, beat: Value, offered: Value) -> Flow:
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
        return Flow(first, count, delayed(m, step & last, _STAGES + 1))
