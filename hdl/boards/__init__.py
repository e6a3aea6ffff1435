"""Boards, and the way from a model to a bitstream for one."""

from ..link.pace import LINKS
from .bitstream import Build, Plan, RoutingError, build, estimate
from .catalogue import BOARD_NAMES, Board, find_board

__all__ = ["BOARD_NAMES", "LINKS", "Board", "Build", "Plan", "RoutingError", "build", "estimate", "find_board"]
