"""Frames to bytes and back: flags, escapes and the CRC-32, as PPP has them (RFC 1662)."""

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc import Processor, catalog
from amaranth.lib.wiring import In, Out

from ..checksum import CHECKSUM_BYTES
from ..pipeline import delayed, registered, transfer
from .protocol import ESCAPE, ESCAPED_BIT, FLAG, RESERVED
from .steps import Steps

RECEIVED = data.StructLayout({"data": 8, "end": 1, "intact": 1})
"""A frame's byte, or its end. `intact` says that the frame's bytes before this beat end in their own checksum."""
SENT = data.StructLayout({"data": 8, "end": 1})


def _checksum(m: Module, restart: Value) -> Processor:
    crc = catalog.CRC32_ISO_HDLC(data_width=8).create()
    m.submodules.checksum = ResetInserter(restart)(crc)  # its own `start` would cost a LUT a bit
    return crc


class Deframer(wiring.Component):
    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(8)), "o": Out(stream.Signature(RECEIVED))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        held, escaped = Signal(RECEIVED, reset_less=True), Signal()
        m.d.comb += [i.ready.eq(~o.valid), o.payload.eq(held)]
        # The checksum moves on while a beat is first offered, so it is ready for the next.
        fresh = delayed(m, transfer(m, "take", i), 1) & o.valid
        crc = _checksum(m, fresh & held.end)
        m.d.comb += [crc.data.eq(held.data), crc.valid.eq(fresh)]
        with m.If(o.valid):
            m.d.sync += o.valid.eq(~o.ready)
        with m.Elif(i.valid):
            m.d.sync += [o.valid.eq(i.payload != ESCAPE), escaped.eq(i.payload == ESCAPE)]
            m.d.sync += [held.data.eq(i.payload ^ Mux(escaped, ESCAPED_BIT, 0)), held.end.eq(i.payload == FLAG)]
            m.d.sync += held.intact.eq(crc.match_detected)
        return m


class Framer(wiring.Component):
    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(SENT)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, steps = self.i, self.o, Steps(m, "idle")
        crc = _checksum(m, steps["idle"])
        held, sealed = Signal(8, reset_less=True), Signal(CHECKSUM_BYTES, reset_less=True)
        reserved = registered(m, held.matches(*RESERVED))
        # Fed its own lowest byte, which the checksum holds inverted, the register just moves down by a byte.
        m.d.comb += [crc.data.eq(held ^ sealed[0].replicate(8)), crc.valid.eq(steps["absorb"])]
        m.d.comb += i.ready.eq(steps["take"])
        with steps.at("idle"):
            m.d.sync += sealed.eq(0)
            steps.go("open", i.valid)
        steps.send("open", [FLAG], o.ready, then="take")
        with steps.at("take"):
            m.d.sync += held.eq(i.payload.data)
            steps.go("absorb", i.valid & ~i.payload.end)
            steps.go("seal", i.valid & i.payload.end)
        with steps.at("seal"):
            m.d.sync += [held.eq(crc.crc[:8]), sealed.eq(Cat(1, sealed))]
            steps.go("absorb")
        with steps.at("absorb"):
            steps.go("choose")
        with steps.at("choose"):
            steps.go("escape", reserved)
            steps.go("send", ~reserved)
        steps.send("escape", [ESCAPE], o.ready, then="send")
        steps.send("send", [held ^ Mux(reserved, ESCAPED_BIT, 0)], o.ready, then="sent")
        with steps.at("sent"):
            steps.go("take", ~sealed[0])
            steps.go("seal", sealed[0] & ~sealed[-1])
            steps.go("close", sealed[-1])
        steps.send("close", [FLAG], o.ready, then="idle")
        steps.finish(o)
        return m
