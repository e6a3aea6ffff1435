"""Joins blocks by their streams."""

from collections.abc import Sequence
from itertools import pairwise

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright.arrays import Integers

from .pipeline import wire


class Chain(wiring.Component):
    """Named blocks in a row. Each has the streams `i` and `o`."""

    def __init__(self, blocks: dict[str, wiring.Component]) -> None:
        self._blocks = blocks
        first, last = (list(blocks.values())[end] for end in (0, -1))
        super().__init__({"i": first.signature.members["i"], "o": last.signature.members["o"]})

    def departures(self, arrivals: Integers) -> Integers:
        """The clocks at which an image's beats leave, given those at which they come, if no stream waits."""
        for block in self._blocks.values():
            arrivals = block.departures(arrivals)
        return arrivals

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, block in self._blocks.items():
            m.submodules[name] = block
        blocks = list(self._blocks.values())
        wiring.connect(m, wiring.flipped(self.i), blocks[0].i)
        for source, sink in pairwise(blocks):
            wiring.connect(m, source.o, sink.i)
        wiring.connect(m, blocks[-1].o, wiring.flipped(self.o))
        return m


class Fork(wiring.Component):
    """Gives every beat to each of `ways` streams, at once to those that are ready."""

    def __init__(self, width: int, ways: int) -> None:
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature(width)).array(ways)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        given = Signal(len(self.o))
        served = wire(m, "served", given | Cat(o.ready for o in self.o))
        for o, done in zip(self.o, given, strict=True):
            m.d.comb += [o.payload.eq(self.i.payload), o.valid.eq(self.i.valid & ~done)]
        m.d.comb += self.i.ready.eq(served.all())
        with m.If(self.i.ready):
            m.d.sync += given.eq(0)
        with m.Elif(self.i.valid):
            m.d.sync += given.eq(served)
        return m


def broadcast(m: Module, name: str, source: stream.Interface, sinks: Sequence[stream.Interface]) -> None:
    """Connects `source` to every sink, through a `Fork` called `name` if there are several."""
    if len(sinks) == 1:
        wiring.connect(m, source, sinks[0])
        return
    m.submodules[name] = fork = Fork(len(source.payload), len(sinks))
    wiring.connect(m, source, fork.i)
    for branch, sink in zip(fork.o, sinks, strict=True):
        wiring.connect(m, branch, sink)
