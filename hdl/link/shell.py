"""A core with its link and its flash: all of a board's design but the clock and the pins."""

from itertools import pairwise

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import delayed
from .backlog import Backlog
from .flash import FLASH_PINS, FlashReader
from .framing import Deframer, Framer
from .protocol import Description
from .server import Server
from .spi import SpiPeripheral
from .uart import Uart


class Shell(wiring.Component):
    """The link's pins are those of `line`. An engine reads the flash from `model_offset`.

    `model_id` is for a wired core, which cannot tell its own. `hz` is the fastest clock that it may be given.
    """

    def __init__(
        self,
        core: wiring.Component,
        line: Uart | SpiPeripheral,
        description: Description,
        *,
        model_id: int,
        model_offset: int,
        hz: float,
    ) -> None:
        self.core, self.line = core, line
        self._description, self._model_id, self._model_offset, self._hz = description, model_id, model_offset, hz
        pins = {name: member for name, member in line.signature.members.items() if member.is_port}
        super().__init__(pins | ({"flash": Out(FLASH_PINS)} if core.ports.loads_model else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = core = self.core
        m.submodules.line = line = self.line
        m.submodules.backlog = backlog = Backlog(self._description.backlog + 1)
        m.submodules.deframer = deframer = Deframer()
        m.submodules.server = server = Server(core.ports, self._description.encode(), self._model_id)
        m.submodules.framer = framer = Framer()
        for source, sink in pairwise([line, backlog, deframer, server, framer, line]):
            wiring.connect(m, source.o, sink.i)
        wiring.connect(m, core, server.core)
        for name, member in line.signature.members.items():
            if member.is_port:
                inner, outer = getattr(line, name), getattr(self, name)
                m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
        if core.ports.loads_model:
            reader = FlashReader(self._model_offset, self._hz)
            m.submodules.flash_reader = ResetInserter(~delayed(m, server.booting, 1))(reader)
            wiring.connect(m, reader.o, server.flash)
            wiring.connect(m, reader.pins, wiring.flipped(self.flash))
        return m
