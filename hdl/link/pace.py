"""How quickly bytes pass over each link. A baud rate of None stands for SPI."""

from clausewright.errors import require

from .spi import LEAST_CLOCKS_A_BIT
from .uart import BITS_PER_BYTE, DEFAULT_BAUD

LINKS = ("uart", "spi")


def check_link(link: str) -> None:
    require(link in LINKS, f"link is {link!r}; use {' or '.join(LINKS)}")


def baud_for(link: str, baud: int | None) -> int | None:
    check_link(link)
    require(link == "uart" or baud is None, "an SPI link has no baud rate, as its controller sets the pace; give none")
    return DEFAULT_BAUD if link == "uart" and baud is None else baud


def bytes_per_second(baud: int | None, hz: float) -> float:
    """For SPI, at the fastest SCK that the clock allows."""
    return hz / LEAST_CLOCKS_A_BIT / 8 if baud is None else baud / BITS_PER_BYTE
