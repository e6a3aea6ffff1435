"""What is asked of a Verilog simulator."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple, Self

from find_libpython import find_libpython

from clausewright import Composite
from clausewright.hdl.watchdog import Watchdog
from clausewright.views import StreamingView
from clausewright.views.declaration import term_count

BENCH_MODULE = "clausewright_bench"
LEAST_PATIENCE = 30.0

_TERM_LITERALS = 8  # a view's term is an adder, of a byte or more


class Workload(NamedTuple):
    size: int
    """In literals."""
    cycles: int

    @classmethod
    def of(cls, model: Composite, cycles: int) -> Self:
        literals = sum(len(specialist.clauses.literals) for specialist in model.specialists)
        # Weights and the window cost about as much as literals do, and can far outnumber them.
        weights = sum(specialist.weights.size for specialist in model.specialists)
        window = sum(specialist.clauses.geometry.pixel_features for specialist in model.specialists)
        views = {each.view.operations for each in model.specialists if isinstance(each.view, StreamingView)}
        terms = sum(term_count(operations, model.image_shape[2]) for operations in views)
        return cls(literals + (weights + window) // 4 + _TERM_LITERALS * terms, cycles)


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
