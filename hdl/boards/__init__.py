"""Boards, and the way from a model to a bitstream for one."""

from .board import LINKS, Board
from .catalogue import BOARD_NAMES, find_board

__all__ = ["BOARD_NAMES", "LINKS", "Board", "find_board"]
