"""A board as something for `compress` to fit, and for `fit` to build for."""

import math
from typing import Any

from clausewright.errors import require

from .goal import Goal

_FOR_FPGA = ("core", "link", "baud", "max_luts")
_FOR_MICROCONTROLLER = ("flash", "ram", "clock")
GOAL_OPTIONS = ("board", "min_rate", *_FOR_FPGA, *_FOR_MICROCONTROLLER)


def goal_for(board: str | None = None, min_rate: float | None = None, **options: Any) -> Goal | None:
    """The `options` are the rest of `GOAL_OPTIONS`. One that is None is not given."""
    given = {name: value for name, value in options.items() if value is not None}
    if board is None:
        for name, value in (*given.items(), ("min_rate", min_rate)):
            require(value is None, f"--{name.replace('_', '-')} is about a board; name one with --board")
        return None
    from clausewright.export.c.microcontrollers import find_microcontroller, is_microcontroller

    require(min_rate is None or 0 < min_rate < math.inf, f"--min-rate is {min_rate}; use images a second, above 0")
    kind, known = ("a microcontroller", _FOR_MICROCONTROLLER) if is_microcontroller(board) else ("an FPGA", _FOR_FPGA)
    for name in given:
        require(name in known, f"--{name.replace('_', '-')} is not for {kind}; leave it out")
    if is_microcontroller(board):
        from .microcontroller import MicrocontrollerGoal

        return MicrocontrollerGoal(find_microcontroller(board, **given), min_rate=min_rate)
    from clausewright.hdl.boards import find_board

    from .fpga import FpgaGoal

    return FpgaGoal(find_board(board), min_rate=min_rate, **given)
