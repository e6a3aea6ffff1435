"""A UART of 8 data bits, no parity and one stop bit. Its bit time need not be a whole number of clocks."""

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from clausewright.errors import require

from ..pipeline import registered

_LEAST_CLOCKS_A_BIT = 5  # a sample falls within a clock of a bit's middle, which leaves 3% for the host's rate
_LEAST_STEP = 128  # so rounding it changes the rate by under 0.4%


def phase_bits(hz: float, baud: int) -> int:
    """The width of a `Uart`'s phase, at this clock or a slower one."""
    require(
        0 < baud * _LEAST_CLOCKS_A_BIT <= hz,
        f"{baud:,} baud needs {_LEAST_CLOCKS_A_BIT} clocks a bit, and the clock is {hz / 1e6:.4g} MHz; "
        f"use a baud rate from 1 to {int(hz / _LEAST_CLOCKS_A_BIT):,}",
    )
    return ceil_log2(int(_LEAST_STEP * hz / baud) + 1)


def phase_step(hz: float, baud: int, bits: int) -> int:
    assert phase_bits(hz, baud) <= bits
    return round(baud / hz * (1 << bits))


class Uart(wiring.Component):
    """A bit lasts until a phase, which grows by `step` each clock, runs over."""

    def __init__(self, bits: int) -> None:
        pins = {"rx": In(1, init=1), "tx": Out(1, init=1), "step": In(bits)}
        super().__init__({**pins, "i": In(stream.Signature(8)), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._receive(m)
        self._transmit(m)
        return m

    def _receive(self, m: Module) -> None:
        line, phase, tick = Signal(init=1), Signal.like(self.step, reset_less=True), Signal(reset_less=True)
        m.submodules.synchroniser = FFSynchronizer(self.rx, line, init=1)
        before = registered(m, line)
        sample = registered(m, before)  # as late as the tick is
        # The start bit, a zero, moves down through the ones and so counts the bits.
        busy, starting, bits = Signal(), Signal(reset_less=True), Signal(8, reset_less=True)
        m.d.sync += [Cat(phase, tick).eq(phase + self.step), self.o.valid.eq(0)]
        m.d.comb += self.o.payload.eq(bits)
        with m.If(~busy):
            m.d.sync += [busy.eq(before & ~line), starting.eq(1), bits.eq(-1)]
            m.d.sync += Cat(phase, tick).eq(1 << len(phase) - 1)
        with m.Elif(tick):
            m.d.sync += [starting.eq(0), bits.eq(Cat(bits[1:], sample)), self.o.valid.eq(~bits[0])]
            # Waiting for the stop bit would make it late for a fast host's next byte. The checksum finds any damage.
            m.d.sync += busy.eq(bits[0] & ~(starting & sample))

    def _transmit(self, m: Module) -> None:
        phase, tick = Signal.like(self.step, reset_less=True), Signal(reset_less=True)
        unsent, empty = Signal(9), Signal()
        m.d.sync += [Cat(phase, tick).eq(phase + self.step), empty.eq(unsent == 0)]
        m.d.comb += self.i.ready.eq(tick & empty)
        with m.If(tick & ~empty):
            m.d.sync += Cat(self.tx, unsent).eq(unsent)
        with m.Elif(tick & self.i.valid):
            m.d.sync += Cat(self.tx, unsent).eq(Cat(Const(0, 1), self.i.payload, Const(1, 1)))
