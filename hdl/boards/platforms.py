"""amaranth-boards' platforms, with the pins of both links. docs/boards.md lists them."""

from typing import ClassVar

from amaranth.build import Attrs, Pins, Resource
from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.resources import SPIFlashResources, SPIResource, UARTResource
from amaranth_boards.ulx3s import ULX3S_25F_Platform, ULX3S_85F_Platform
from amaranth_boards.upduino_v3 import UpduinoV3Platform

from .board import TIED_HIGH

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
