"""Boards, and the way from a model to a bitstream for one."""

from .board import LINKS, Board
from .building import build, estimate
from .catalogue import BOARD_NAMES, find_board
from .report import Build, Plan

__all__ = ["BOARD_NAMES", "LINKS", "Board", "Build", "Plan", "build", "estimate", "find_board"]
