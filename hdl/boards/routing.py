"""Reads nextpnr's progress and its report."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from clausewright import ClausewrightError

from ..cost import Chip, Cost

Say = Callable[[str], object]

_SECONDS_BETWEEN_NEWS = 60

# The line that each router prints, with its step and what is left, and the steps that it may take without a new low.
_ROUTERS = (
    (re.compile(r"^Info: +(\d+) \|[ \d]+\|[ \d]+\| +(\d+)\|"), 400_000),
    (re.compile(r"^Info: +iter=(\d+) .*overuse=(\d+)"), 300),
)
_CELLS = {"ice40": ("ICESTORM_LC", "ICESTORM_RAM", "ICESTORM_SPRAM"), "ecp5": ("TRELLIS_COMB", "DP16KD")}
_GIVING_UP = re.compile(
    r"ERROR: ((Unable|Failed) to (place (cell|chain)|find .*placement|expand region|route arc|find a route)"
    r"|(Placing|Routing) design failed)",
    re.IGNORECASE,
)


class RoutingError(ClausewrightError):
    """The design could not be placed or routed, or it missed timing. A smaller one may do."""


class Routed(NamedTuple):
    cells: Cost
    mhz: float
    """The fastest clock at which it meets timing."""


def read_routed(report: Path, chip: Chip) -> Routed:
    content = json.loads(report.read_bytes())
    return Routed(read_cells(content, chip), min(clock["achieved"] for clock in content["fmax"].values()))


def read_cells(report: dict[str, Any], chip: Chip) -> Cost:
    return Cost(*(report["utilization"][name]["used"] for name in _CELLS[chip.family]))


class RoutingWatch:
    """Call it with each of nextpnr's lines. A router never gives up by itself, so this does once it gains nothing."""

    def __init__(self, say: Say) -> None:
        self._say, self._said = say, time.monotonic()
        self._fewest: tuple[int, int] | None = None
        self.gave_up = False
        """Whether nextpnr has said that it cannot place or route the design."""

    def __call__(self, line: str) -> None:
        self.gave_up |= bool(_GIVING_UP.match(line))
        for pattern, patience in _ROUTERS:
            if found := pattern.match(line):
                self._note(int(found[1]), int(found[2]), patience)

    def _note(self, step: int, left: int, patience: int) -> None:
        if self._fewest is None or left < self._fewest[0]:
            self._fewest = left, step
        if step - self._fewest[1] > patience:
            raise RoutingError(
                f"routing does not converge: never fewer than {self._fewest[0]:,} connections were left, in "
                f"{step:,} steps; try another --seed, a smaller --width, --core engine, or a model of fewer clauses"
            )
        if time.monotonic() - self._said > _SECONDS_BETWEEN_NEWS:
            self._said = time.monotonic()
            self._say(f"Routing: {left:,} connections to go.")
