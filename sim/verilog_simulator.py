"""What is asked of a Verilog simulator."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import NamedTuple, Self

from clausewright.hdl.watchdog import Watchdog

from .host import Job, Outcome

Heartbeat = Callable[[int], object]
"""Is told how many images are done."""

BENCH_MODULE = "clausewright_bench"
LEAST_PATIENCE = 30.0

_MEMORY_WORD = re.compile(rb"^ *\S+ ?\[\d+\] = \d+'[hb]\w+;\n", re.MULTILINE)


class Workload(NamedTuple):
    size: int
    """In statements and parts of concatenations, which measure either core, and a netlist too."""
    cycles: int

    @classmethod
    def of(cls, verilog: Path, cycles: int) -> Self:
        logic = _MEMORY_WORD.sub(b"", verilog.read_bytes())
        return cls(logic.count(b"=") + logic.count(b","), cycles)


class VerilogSimulator(ABC):
    name: str
    tape = "tape.v"
    """The file of its module `clausewright_tape`."""

    def obstacle(self) -> str | None:
        """Why it cannot be used here and what to do about that, or None if it can."""
        if os.name != "posix":
            return "it needs Linux, macOS or WSL"
        return self._missing_tool()

    @abstractmethod
    def _missing_tool(self) -> str | None: ...

    @abstractmethod
    def build_seconds(self, work: Workload) -> float:
        """A rough guess, for choosing a simulator and setting the watchdog."""

    @abstractmethod
    def cycle_seconds(self, work: Workload) -> float:
        """A rough guess, as `build_seconds` is."""

    @abstractmethod
    def build(
        self, folder: Path, sources: list[str], ports: list[str], work: Workload, watchdog: Watchdog
    ) -> list[str]:
        """Compiles `sources`, which lie in `folder`, and gives the command that runs them there.

        The `Host` must be able to read the bench's `ports`.
        """

    @abstractmethod
    def run(
        self, command: list[str], folder: Path, job: Job, watchdog: Watchdog, wait: float, on_heartbeat: Heartbeat
    ) -> Outcome:
        """`wait` is the seconds that may pass between two heartbeats."""


def patience(seconds: float) -> float:
    """How long to wait for a step that should take `seconds`, on a machine that may be slow and busy."""
    return LEAST_PATIENCE + 20 * seconds


def packaged(name: str) -> str:
    """The text of a file that lies beside this one."""
    return resources.files(__package__).joinpath(name).read_text("ascii")
