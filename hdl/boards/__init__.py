"""Boards, and the way from a model to a bitstream for one."""

from ..link.pace import LINKS
from .board import Board
from .building import build, estimate
from .catalogue import BOARD_NAMES, find_board
from .report import Build, Plan
from .routing import RoutingError

__all__ = ["BOARD_NAMES", "LINKS", "Board", "Build", "Plan", "RoutingError", "build", "estimate", "find_board"]
