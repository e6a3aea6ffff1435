"""An SPI peripheral, in mode 0 with the highest bit first."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from ..pipeline import registered
from .protocol import IDLE

LEAST_CLOCKS_A_BIT = 8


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
