"""What a board's link lets through, with no core chosen."""

from clausewright import Composite
from clausewright.export.words import signed_width

from .boards import Board, find_board
from .link.pace import baud_for, bytes_per_second
from .link.protocol import Description
from .ports import Ports, input_streams
from .request import slowest_mhz


def link_rate(model: Composite, board: str | Board, link: str = "uart", baud: int | None = None) -> float:
    """The most images a second. SPI goes by the clock, so this takes the slowest that a build on `board` aims at."""
    ports = Ports(input_streams(model), model.classes, signed_width(model.sum_bounds), 0, 0)
    hz = 1e6 * slowest_mhz(find_board(board).chip)
    return bytes_per_second(baud_for(link, baud), hz) / Description.of(ports, None).bytes_per_image
