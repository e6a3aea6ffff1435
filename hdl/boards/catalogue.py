"""The FPGA boards: the built-in ones, and a user's own Amaranth platform class.

To add a board, give its platform the pins of both links, and list it in `_BUILT_IN`.
"""

import pkgutil
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.build import Attrs, Pins, Platform, Resource
from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.resources import SPIFlashResources, SPIResource, UARTResource
from amaranth_boards.ulx3s import ULX3S_25F_Platform, ULX3S_85F_Platform
from amaranth_boards.upduino_v3 import UpduinoV3Platform

from clausewright import ClausewrightError
from clausewright.errors import require

from ..cost import Chip, Cost, block_rams, logic_cost
from ..families import families, family_of
from ..link.protocol import Description, check_link
from ..ports import Ports

FLASH_RESOURCES = ("spi_flash_1x", "spi_flash")
TIED_HIGH = "tied_high"
SHELL_BLOCK_RAMS = 3  # the description's and the backlog's


@dataclass(frozen=True)
class Board:
    """An FPGA board. `find_board` gives one by its name."""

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
        parts = {
            link: 1,
            "boot": ports.loads_model,
            "further inputs": len(ports.inputs) - 1,
            "sum bits": ports.sum_bits,
            "beat bits": max(each.payload_bits for each in ports.inputs),
        }
        return logic_cost(self.chip, "shell", parts) + Cost(block_rams=SHELL_BLOCK_RAMS)

    def backlog(self, blocks: int) -> int:
        """The bytes that the link takes while its core is busy, with so many block RAMs. It has at least one."""
        return blocks * family_of(self.chip).block_ram_bytes - 1

    def description_blocks(self, description: Description) -> int:
        """The block RAMs that hold the reply to DESCRIBE."""
        return block_rams(self.chip, 8, len(description.encode()))

    def further_cost(self, description: Description) -> Cost:
        """What an engine of very many views takes beyond `shell_cost`. The backlog keeps one block RAM."""
        return Cost(block_rams=max(0, self.description_blocks(description) + 1 - SHELL_BLOCK_RAMS))


def find_resource(platform: Platform, *names: str) -> Any:
    """The first of these that the platform has, or None."""
    return next((platform.resources[name, 0] for name in names if (name, 0) in platform.resources), None)


# Pulled up, so that a link with nothing plugged in is idle.
_ICE40_PINS = Attrs(IO_STANDARD="SB_LVCMOS", PULLUP=1)
_ECP5_PINS = Attrs(IO_TYPE="LVCMOS33", PULLMODE="UP")

_ULX3S_RESOURCES = [
    SPIResource(0, cs_n="0+", copi="1+", cipo="2+", clk="3+", conn=("gpio", 0), role="peripheral", attrs=_ECP5_PINS),
    Resource(TIED_HIGH, 0, Pins("L2", dir="o"), _ECP5_PINS),  # the ESP32's GPIO0: left low, it may restart the board
]


class IceBreaker(ICEBreakerPlatform):
    resources: ClassVar[list[Resource]] = [
        *ICEBreakerPlatform.resources,
        SPIResource(0, cs_n="1", copi="2", cipo="3", clk="4", conn=("pmod", 0), role="peripheral", attrs=_ICE40_PINS),
    ]


class Upduino(UpduinoV3Platform):
    """Version 3.0 or 3.1, with the OSC jumper (R16) closed, which brings the 12 MHz oscillator to pin 20."""

    default_clk = "clk12"
    resources: ClassVar[list[Resource]] = [
        *(each for each in UpduinoV3Platform.resources if not each.name.startswith("spi_flash")),
        # Without WP and HOLD: they reach the chip only through the qSPI jumpers, and HOLD would need pin 20.
        *SPIFlashResources(0, cs_n="16", clk="15", copi="14", cipo="17", attrs=Attrs(IO_STANDARD="SB_LVCMOS")),
        # The USB bridge's serial lines are the flash's clock and data, so the UART is on the header.
        UARTResource(0, rx="6", tx="9", attrs=_ICE40_PINS),
        SPIResource(0, cs_n="12", copi="21", cipo="13", clk="19", role="peripheral", attrs=_ICE40_PINS),
    ]


class Ulx3s25F(ULX3S_25F_Platform):
    resources: ClassVar[list[Resource]] = [*ULX3S_25F_Platform.resources, *_ULX3S_RESOURCES]


class Ulx3s85F(ULX3S_85F_Platform):
    resources: ClassVar[list[Resource]] = [*ULX3S_85F_Platform.resources, *_ULX3S_RESOURCES]


_ICEPROG = ("iceprog",)
_ULX3S_LOADER = ("openFPGALoader", "--board", "ulx3s", "--write-flash")

_BUILT_IN: dict[str, tuple[type[Platform], tuple[str, ...]]] = {
    "icebreaker": (IceBreaker, _ICEPROG),
    "upduino": (Upduino, _ICEPROG),
    "ulx3s-25f": (Ulx3s25F, _ULX3S_LOADER),
    "ulx3s-85f": (Ulx3s85F, _ULX3S_LOADER),
}
BOARD_NAMES = tuple(_BUILT_IN)


def find_board(name: str | Board) -> Board:
    """Returns the board for one of `BOARD_NAMES`, or for a platform class as `module:Class` or `file.py:Class`."""
    if isinstance(name, Board):
        return name
    if ":" in name:
        return _own_board(name)
    key = name.lower()
    require(key != "ulx3s", "a ULX3S comes with chips whose bitstreams differ; name ulx3s-25f or ulx3s-85f")
    require(
        key in _BUILT_IN,
        f"there is no board {name!r}; use one of {', '.join(BOARD_NAMES)}, or a platform class as file.py:Class",
    )
    platform, programmer = _BUILT_IN[key]
    chip, offset = _find_chip(platform.device, key)
    return Board(key, chip, platform, offset, programmer)


def _own_board(name: str) -> Board:
    try:
        made = _import_class(name)
        require(isinstance(made, type) and issubclass(made, Platform), "it is not a subclass of an Amaranth platform")
        platform = made()
    except Exception as error:  # the user's module may raise anything
        cause = " ".join(str(error).splitlines()) or type(error).__name__
        raise ClausewrightError(f"cannot use the board {name!r}: {cause}; see docs/boards.md") from error
    title = made.__name__
    chip, offset = _find_chip(str(getattr(platform, "device", None)), title)
    clock = find_resource(platform, platform.default_clk)
    require(
        clock is not None and clock.clock is not None,
        f"default_clk of {title} is {platform.default_clk!r}; it must name a resource with a pin and a Clock, "
        "as a chip's own oscillator is too loose for a link",
    )
    return Board(title, chip, made, offset, tuple(getattr(platform, "programmer", ())))


def _find_chip(device: str, board: str) -> tuple[Chip, int]:
    """The chip, and the model's offset in the flash."""
    devices = {name: facts for family in families().values() for name, facts in family.devices.items()}
    known = ", or ".join(family.device_summary for family in families().values())
    require(device in devices, f"the device of {board} is {device!r}; it must be {known}")
    return devices[device]


def _import_class(name: str) -> Any:
    place, _, attribute = name.rpartition(":")
    if not place.endswith(".py"):
        return pkgutil.resolve_name(name)
    names = runpy.run_path(place)
    require(attribute in names, f"{place} defines no {attribute}")
    return names[attribute]
