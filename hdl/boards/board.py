"""A board: its Amaranth platform, its chip, and what the logic around a core costs on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth.build import Platform

from ..cost import Chip, Cost, block_rams
from ..link.pace import check_link
from ..link.protocol import Description
from ..ports import Ports

FLASH_RESOURCES = ("spi_flash_1x", "spi_flash")
TIED_HIGH = "tied_high"
SHELL_BLOCK_RAMS = 3  # the description's and the backlog's

# From nextpnr's counts around a stub core, less what grows with the ports.
_LINK_LUTS = {"ice40": {"uart": 520, "spi": 460}, "ecp5": {"uart": 500, "spi": 445}}
_BOOT_LUTS = {"ice40": 185, "ecp5": 210}
_INPUT_LUTS = 15
_BLOCK_RAM_BYTES = {"ice40": 512, "ecp5": 2048}


@dataclass(frozen=True)
class Board:
    name: str
    chip: Chip
    platform: Callable[[], Platform]
    """Makes a fresh platform, as each can prepare only one design."""
    model_offset: int
    """Where an engine's model lies in the flash, past the longest bitstream of the chip."""
    programmer: tuple[str, ...] = ()
    """The command that writes a file, named after it, to the flash."""

    def shell_cost(self, ports: Ports, link: str = "uart") -> Cost:
        """The cells of everything but the core."""
        check_link(link)
        family = self.chip.family
        luts = _LINK_LUTS[family][link] + _BOOT_LUTS[family] * ports.loads_model
        luts += _INPUT_LUTS * (len(ports.inputs) - 1) + 2 * ports.sum_bits
        if family == "ice40":  # the flip-flops that gather a beat
            luts += max(each.payload_bits for each in ports.inputs)
        return Cost(luts, SHELL_BLOCK_RAMS)

    def backlog(self, blocks: int) -> int:
        """The bytes that the link takes while its core is busy, with so many block RAMs. It has at least one."""
        return blocks * _BLOCK_RAM_BYTES[self.chip.family] - 1

    def description_blocks(self, description: Description) -> int:
        return block_rams(self.chip, 8, len(description.encode()))

    def further_cost(self, description: Description) -> Cost:
        """Beyond `shell_cost`, for an engine of very many views. The backlog keeps one block RAM."""
        return Cost(block_rams=max(0, self.description_blocks(description) + 1 - SHELL_BLOCK_RAMS))


def find_resource(platform: Platform, *names: str) -> Any:
    """The first of these that the platform has, or None."""
    return next((platform.resources[name, 0] for name in names if (name, 0) in platform.resources), None)
