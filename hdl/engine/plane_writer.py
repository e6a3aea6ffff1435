"""Gathers each lane's compared bits into chunks, and sends those to the plane stores."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import register
from .dimensions import Dimensions
from .program import CHUNK
from .stages import gathered, later


def chunk_layout(engine: Dimensions) -> data.StructLayout:
    return data.StructLayout({"valid": 1, "address": range(engine.plane_chunks), "bits": CHUNK})


class PlaneWriter(wiring.Component):
    """From when a plane `begins` at `chunk`, it takes a bit from each lane on every clock that is `valid`."""

    def __init__(self, engine: Dimensions) -> None:
        self._engine = engine
        address = range(engine.plane_chunks + 1)
        super().__init__(
            {
                "begins": In(1),
                "chunk": In(address),
                "strip_chunks": In(address),
                "valid": In(1),
                "bits": In(engine.lanes),
                "o": Out(chunk_layout(engine)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, lanes = Module(), self._engine.lanes
        taken = register(range(CHUNK), "taken")
        with m.If(self.begins):
            m.d.sync += taken.eq(0)
        with m.Elif(self.valid):
            m.d.sync += taken.eq(taken + 1)
        whole = later(m, "whole", self.valid & (taken == CHUNK - 1))

        # The lanes' chunks queue up, and leave one a clock.
        queue = [register(CHUNK, f"queued{lane}") for lane in range(lanes)]
        for lane, (place, behind) in enumerate(zip(queue, [*queue[1:], None], strict=True)):
            chunk = gathered(m, f"chunk{lane}", self.bits[lane], self.valid, CHUNK)
            m.d.sync += place.eq(chunk if behind is None else Mux(whole, chunk, behind))
        waiting = Signal(lanes)
        coming, address, step = (register(self.o.address.shape(), name) for name in ("coming", "address", "step"))
        m.d.sync += [waiting.eq(waiting >> 1), address.eq(address + step)]
        with m.If(self.begins):
            m.d.sync += coming.eq(self.chunk)
        with m.If(whole):
            m.d.sync += [waiting.eq(-1), address.eq(coming), coming.eq(coming + 1), step.eq(self.strip_chunks)]
        m.d.comb += [self.o.valid.eq(waiting[0]), self.o.address.eq(address), self.o.bits.eq(queue[0])]
        return m
