"""What is asked of a Verilog simulator."""

import os
import re
from abc import ABC, abstractmethod
from importlib import resources
from pathlib import Path
from typing import NamedTuple, Self

from find_libpython import find_libpython

from clausewright.hdl.watchdog import Watchdog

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

    def obstacle(self) -> str | None:
        """Why it cannot be used here and what to do about that, or None if it can."""
        if os.name != "posix":
            return "it needs Linux, macOS or WSL"
        if libpython() is None:
            return "cocotb needs a Python with a shared libpython; install one, or set LIBPYTHON_LOC"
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

        cocotb must be able to reach the bench's `ports`.
        """


def patience(seconds: float) -> float:
    """How long to wait for a step that should take `seconds`, on a machine that may be slow and busy."""
    return LEAST_PATIENCE + 20 * seconds


def libpython() -> str | None:
    return os.environ.get("LIBPYTHON_LOC") or find_libpython()


def packaged(name: str) -> str:
    """The text of a file that lies beside this one."""
    return resources.files(__package__).joinpath(name).read_text("ascii")
