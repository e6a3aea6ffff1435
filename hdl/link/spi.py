"""SPI, in mode 0 with the highest bit first: the peripheral that a host talks to, and the reader of the flash."""

from math import ceil

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ..pipeline import delayed, registered, successor, wire
from .fsm import OneHotFsm
from .protocol import IDLE

WAKE, READ = 0xAB, 0x03  # every flash has these two commands
WAKE_SECONDS = 50e-6  # data sheets ask for 3 to 35 µs
FASTEST_SCK = 12.5e6

FLASH_PINS = wiring.Signature({"cs": Out(1), "sck": Out(1), "copi": Out(1), "cipo": In(1)})
"""`cs` is active high."""


class SpiPeripheral(wiring.Component):
    """Trades a byte for each that the controller sends: the next of `i`, or IDLE. `cs` is active high."""

    def __init__(self) -> None:
        pins = {"cs": In(1), "sck": In(1), "copi": In(1), "cipo": Out(1)}
        super().__init__({**pins, "i": In(stream.Signature(8)), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cs, sck, copi = Signal(), Signal(), Signal()
        m.submodules.synchroniser = FFSynchronizer(Cat(self.cs, self.sck, self.copi), Cat(cs, sck, copi))
        bits, count = Signal(8, init=IDLE), Signal(3)
        m.d.comb += [self.cipo.eq(bits[7]), self.o.payload.eq(bits), self.i.ready.eq(self.o.valid)]
        m.d.sync += self.o.valid.eq(0)
        # A rising edge is seen so late that the next bit can go out at once.
        with m.If(cs & sck & ~registered(m, sck)):
            m.d.sync += [bits.eq(Cat(copi, bits)), count.eq(count + 1), self.o.valid.eq(count == 7)]
        with m.If(self.o.valid):
            m.d.sync += bits.eq(Mux(self.i.valid, self.i.payload, IDLE))
        with m.If(~cs):
            m.d.sync += count.eq(0)
        return m


class FlashReader(wiring.Component):
    """After each reset, wakes the flash and reads from `offset` on.

    An FPGA may put the flash to sleep once it has read its bitstream. `hz` is the fastest clock that it may be given.
    """

    def __init__(self, offset: int, hz: float) -> None:
        self._request = READ << 24 | offset
        self._half_bit = max(2, ceil(hz / FASTEST_SCK / 2))
        self._rest_bits = max(5, ceil_log2(ceil(WAKE_SECONDS * hz / (2 * self._half_bit))))
        super().__init__({"pins": Out(FLASH_PINS), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pins, fsm = self.pins, OneHotFsm(m, "wake")
        age, high, count = Signal(range(self._half_bit)), Signal(), Signal(self._rest_bits)
        tick, byte = delayed(m, age == self._half_bit - 1, 1), Signal(8, reset_less=True)
        bit_ends = wire(m, "bit_ends", tick & high)
        m.d.sync += [age.eq(successor(age, self._half_bit)), high.eq(high ^ tick)]
        with m.If(bit_ends):
            m.d.sync += count.eq(count + 1)
        # Each of these lasts for a power of two of bits.
        for state, bits, following in (
            ("wake", 3, "woken"),
            ("rest", self._rest_bits, "rested"),
            ("ask", 5, "pause"),
            ("read", 3, "give"),
        ):
            last = registered(m, count[:bits].all())
            with fsm.at(state):
                fsm.go(following, bit_ends & last)
        for state, following in (("woken", "rest"), ("rested", "ask"), ("pause", "read")):
            with fsm.at(state):
                m.d.sync += count.eq(0)
                fsm.go(following, bit_ends)
        with m.If(fsm["read"] & bit_ends):
            m.d.sync += byte.eq(Cat(pins.cipo, byte))
        with fsm.at("give"):
            m.d.sync += count.eq(0)
            fsm.go("pause", self.o.ready)
        m.d.comb += [self.o.payload.eq(byte), self.o.valid.eq(fsm["give"])]
        wake, request = Const(WAKE, 8)[::-1], Const(self._request, 32)[::-1]
        m.d.sync += [
            pins.cs.eq(~fsm["rest"] & ~fsm["rested"]),
            pins.sck.eq(high & (fsm["wake"] | fsm["ask"] | fsm["read"])),
            pins.copi.eq(Mux(fsm["wake"], wake.bit_select(count[:3], 1), request.bit_select(count[:5], 1))),
        ]
        fsm.finish()
        return m
