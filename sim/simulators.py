"""The Verilog simulators: whether each works here, what it costs, and the commands that drive it."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from cocotb_tools import config
from find_libpython import find_libpython

from clausewright import ClausewrightError, Composite
from clausewright.errors import require
from clausewright.parallel import thread_count

from .watchdog import Watchdog

AMARANTH = "amaranth"
SIMULATORS = ("auto", "verilator", "icarus", AMARANTH)
BENCH_MODULE = "clausewright_bench"

_OLDEST_VERILATOR = (5, 36)  # what cocotb 2.1 demands
_PROBE_SECONDS = 20


class Workload(NamedTuple):
    clauses: int
    literals: int
    cycles: int

    @classmethod
    def of(cls, model: Composite, cycles: int) -> "Workload":
        literals = sum(len(specialist.clauses.literals) for specialist in model.specialists)
        return cls(model.clause_count, literals, cycles)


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
    def build(self, folder: Path, sources: list[str], work: Workload, watchdog: Watchdog) -> list[str]:
        """Compiles `sources`, which lie in `folder`, and gives the command that runs them there."""

    def patience(self, seconds: float) -> float:
        """How long to wait for a step that should take `seconds`, on a machine that may be slow and busy."""
        return LEAST_PATIENCE + 20 * seconds


LEAST_PATIENCE = 30.0


class Icarus(VerilogSimulator):
    name = "icarus"

    def _missing_tool(self) -> str | None:
        for tool in ("iverilog", "vvp"):
            if not shutil.which(tool):
                return f"{tool} is not on PATH; install Icarus Verilog (apt install iverilog)"
        return None

    def build_seconds(self, work: Workload) -> float:
        return 0.1 + 2e-5 * work.literals

    def cycle_seconds(self, work: Workload) -> float:
        return 1e-4 + 3e-7 * work.clauses

    def build(self, folder: Path, sources: list[str], work: Workload, watchdog: Watchdog) -> list[str]:
        # As SystemVerilog, a block that has seen only initial values would not have run yet.
        command = ["iverilog", "-g2005", "-s", BENCH_MODULE, "-o", "bench.vvp", *sources]
        watchdog.run(command, folder, self.patience(self.build_seconds(work)))
        return ["vvp", "-m", config.lib_entry("vpi", "icarus"), "bench.vvp", "-none"]


class Verilator(VerilogSimulator):
    name = "verilator"

    def _missing_tool(self) -> str | None:
        install = "install one (micromamba install -c conda-forge verilator)"
        if not shutil.which("verilator"):
            return f"verilator is not on PATH; {install}"
        version = re.match(r"Verilator (\d+)\.(\d+)", _ask_verilator("--version"))
        if not version:
            return f"the verilator on PATH does not run; {install}"
        if (int(version[1]), int(version[2])) < _OLDEST_VERILATOR:
            return "cocotb needs Verilator {}.{:03} or later, not {}.{}; {}".format(
                *_OLDEST_VERILATOR, *version.groups(), install
            )
        if not shutil.which("make") or _toolchain() is None:
            return "it needs make and a C++ compiler; install them (apt install make g++)"
        return None

    def build_seconds(self, work: Workload) -> float:
        return 12 + 3e-4 * work.literals

    def cycle_seconds(self, work: Workload) -> float:
        return 5e-6 + 5e-9 * work.clauses

    def build(self, folder: Path, sources: list[str], work: Workload, watchdog: Watchdog) -> list[str]:
        # Make cannot take a path with a space, so it is given only names inside the folder.
        shutil.copyfile(config.share_dir / "lib" / "verilator" / "verilator.cpp", folder / "main.cpp")
        (folder / "cocotb").symlink_to(config.libs_dir)
        # cocotb's own runner makes every signal public, which forbids nearly all optimisation.
        (folder / "ports.vlt").write_text(
            f'`verilator_config\npublic_flat_rw -module "{BENCH_MODULE}" -port "*"\n'
        )
        patience = self.patience(self.build_seconds(work))
        verilate = [
            *("verilator", "--cc", "--exe", "--vpi", "--prefix", "Vtop", "--top-module", BENCH_MODULE),
            *("-Mdir", ".", "-o", "verilated_bench", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
            *("--x-assign", "unique", "--x-initial", "unique"),
            *("-LDFLAGS", "-Wl,-rpath,cocotb -Lcocotb -lcocotbvpi_verilator"),
        ]
        watchdog.run([*verilate, "ports.vlt", "main.cpp", *sources], folder, patience)
        options = [
            "OPT_FAST=-O0",
            "OPT_GLOBAL=-O0",
            "VM_PARALLEL_BUILDS=0",
            "CURDIR=.",
        ]
        watchdog.run(
            ["make", "-f", "Vtop.mk", f"-j{thread_count()}", *options, *(_toolchain() or [])],
            folder,
            patience,
        )
        # Verilator has no X. Random bits stand in for it, and show up as wrong sums.
        return ["./verilated_bench", "+verilator+rand+reset+2", "+verilator+seed+1"]


def choose_simulator(name: str, work: Workload) -> VerilogSimulator | None:
    """The simulator called `name`, or for "auto" the quickest that works. None stands for Amaranth's."""
    require(name in SIMULATORS, f"there is no simulator called {name!r}; use one of {', '.join(SIMULATORS)}")
    candidates = [each for each in (Icarus(), Verilator()) if name in ("auto", each.name)]
    for each in sorted(candidates, key=lambda s: s.build_seconds(work) + work.cycles * s.cycle_seconds(work)):
        obstacle = each.obstacle()
        if obstacle is None:
            return each
        if name != "auto":
            raise ClausewrightError(f"cannot use the simulator {name}: {obstacle}")
    return None


def libpython() -> str | None:
    return os.environ.get("LIBPYTHON_LOC") or find_libpython()


def _ask_verilator(*arguments: str) -> str:
    try:
        return "\n".join(
            Watchdog(_PROBE_SECONDS).run(["verilator", *arguments], Path(os.sep), _PROBE_SECONDS)
        )
    except ClausewrightError:
        return ""


def _toolchain() -> list[str] | None:
    """The variables that Make needs to find a compiler: none if Verilator's own is on PATH."""
    makefile = Path(_ask_verilator("--getenv", "VERILATOR_ROOT"), "include", "verilated.mk")
    own = re.search(r"^CXX = (\S+)", makefile.read_text(), re.MULTILINE) if makefile.is_file() else None
    if own and shutil.which(own[1]):
        return []
    return ["CXX=c++", "LINK=c++", "AR=ar"] if own and shutil.which("c++") else None
