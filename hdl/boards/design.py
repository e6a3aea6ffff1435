# amaranth: UnusedElaboratable=no
"""A model's whole design for a board."""

from dataclasses import dataclass
from functools import cached_property

from amaranth import Const
from amaranth.lib import wiring

from clausewright import Composite
from clausewright.errors import require

from ..capture import stage_for
from ..engine import model_id
from ..link.pace import bytes_per_second
from ..link.protocol import Description, model_record, wired_model_id
from ..link.shell import Shell
from ..link.spi import SpiPeripheral
from ..link.uart import BITS_PER_BYTE, Uart, phase_bits, phase_step
from ..ports import PIXELS, Ports
from ..shapes import CoreShape, packet_for
from .board import SHELL_BLOCK_RAMS, Board
from .top import check_pins

_HOST_HASTE = 1.03  # its rate may be 2% off
_ERASED = b"\xff"


@dataclass(frozen=True)
class BoardDesign:
    model: Composite
    board: Board
    shape: CoreShape
    baud: int | None
    """None for SPI."""
    hz: float
    """The fastest clock that it may be given. With another `step` for the UART, it runs at a slower one."""

    @property
    def link(self) -> str:
        return "spi" if self.baud is None else "uart"

    @cached_property
    def ports(self) -> Ports:
        return self.shape.ports(self.model)

    @cached_property
    def description(self) -> Description:
        """The backlog has the block RAMs that the description leaves, and at least one."""
        description = Description.of(self.ports, self.shape)
        blocks = max(1, SHELL_BLOCK_RAMS - self.board.description_blocks(description))
        return description._replace(backlog=self.board.backlog(blocks))

    @cached_property
    def packet(self) -> bytes | None:
        return packet_for(self.model, self.shape)

    @cached_property
    def model_id(self) -> int:
        return wired_model_id(self.model) if self.packet is None else model_id(self.packet)

    def check(self) -> None:
        """Raises what would otherwise come up only during a build."""
        check_pins(self.board, self.link, self.ports.loads_model)
        self.check_clock(self.hz)
        self.flash_image(b"")

    def check_clock(self, hz: float) -> None:
        """Neither link can make its host wait, so a capture must take each beat as quickly as it can come."""
        self.uart_step(hz)
        if self.model.capture and self.ports.inputs[0].name == PIXELS:
            clocks = stage_for(self.model.capture).beat_clocks
            most = self.model.input_shape[2] * hz / clocks / _HOST_HASTE
            require(
                bytes_per_second(self.baud, hz) <= most,
                f"a reading of {clocks} levels takes {clocks} clocks, and at {hz / 1e6:.4g} MHz the link brings them "
                f"quicker; use fewer levels, or a UART of at most {int(most * BITS_PER_BYTE):,} baud",
            )

    def shell(self, core: wiring.Component) -> Shell:
        line = SpiPeripheral() if self.baud is None else Uart(phase_bits(self.hz, self.baud))
        offset = self.board.model_offset
        return Shell(core, line, self.description, model_id=self.model_id, model_offset=offset, hz=self.hz)

    def uart_step(self, hz: float) -> Const:
        """It has no bits for SPI."""
        if self.baud is None:
            return Const(0, 0)
        bits = phase_bits(self.hz, self.baud)
        return Const(phase_step(hz, self.baud, bits), bits)

    def link_images_per_second(self, hz: float) -> float:
        return bytes_per_second(self.baud, hz) / self.description.bytes_per_image

    def flash_image(self, bitstream: bytes) -> bytes:
        """All that the flash must hold, from its first byte."""
        if self.packet is None:
            return bitstream
        offset = self.board.model_offset
        require(len(bitstream) <= offset, f"the bitstream has {len(bitstream):,} bytes, but the model is at {offset:,}")
        return bitstream.ljust(offset, _ERASED) + model_record(self.packet)
