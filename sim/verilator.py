"""Verilator: slow to start, quick to run."""

import os
import re
import shutil
from pathlib import Path

from cocotb_tools import config

from clausewright import ClausewrightError
from clausewright.hdl.watchdog import Watchdog
from clausewright.parallel import thread_count

from .verilog_simulator import BENCH_MODULE, VerilogSimulator, Workload, packaged, patience

_OLDEST = 5.036  # what cocotb 2.1 demands
_INSTALL = "install one (micromamba install -c conda-forge verilator)"
_OPTIMISED_BUILD = 3  # how many times longer a build takes with the C++ optimiser
_OPTIMISED_RUN = 4  # and how many times quicker it then runs

_OPTIONS = (
    *("--cc", "--exe", "--vpi", "--prefix", "Vtop", "--top-module", BENCH_MODULE, "-Mdir", ".", "-o", "Vtop"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--x-assign", "unique", "--x-initial", "unique"),
    *("-fno-dfg", "-fno-gate"),  # they undo the clause trees and the window's division into words
    *("-LDFLAGS", "-Wl,-rpath,cocotb -Lcocotb -lcocotbvpi_verilator"),
)


class Verilator(VerilogSimulator):
    name = "verilator"

    def _missing_tool(self) -> str | None:
        if not shutil.which("verilator"):
            return f"verilator is not on PATH; {_INSTALL}"
        version = re.search(r"^Verilator (\d+\.\d+)", _ask("--version"), re.MULTILINE)
        if not version:
            return f"the verilator on PATH does not run; {_INSTALL}"
        if float(version[1]) < _OLDEST:
            return f"cocotb needs Verilator {_OLDEST} or later, not {version[1]}; {_INSTALL}"
        if not shutil.which("make") or _toolchain() is None:
            return "it needs make and a C++ compiler; install them (apt install make g++)"
        return None

    def build_seconds(self, work: Workload) -> float:
        return _plain_build(work) * (_OPTIMISED_BUILD if _worth_optimising(work) else 1)

    def cycle_seconds(self, work: Workload) -> float:
        return _plain_cycle(work) / (_OPTIMISED_RUN if _worth_optimising(work) else 1)

    def build(
        self, folder: Path, sources: list[str], ports: list[str], work: Workload, watchdog: Watchdog
    ) -> list[str]:
        wait = patience(self.build_seconds(work))
        # Make cannot take a path with a space, so it is given only names inside the folder.
        (folder / "cocotb").symlink_to(config.libs_dir)
        # cocotb's own runner makes every signal public, which forbids nearly all optimisation.
        public = (f'public_flat_rd -module "{BENCH_MODULE}" -var "{port}"\n' for port in ports)
        (folder / "ports.vlt").write_text("`verilator_config\n" + "".join(public))
        watchdog.run(["verilator", *_OPTIONS, "ports.vlt", "main.cpp", *sources], folder, wait)
        (folder / "main.cpp").write_text(_main_with_runtime(folder))
        variables = [
            *("CURDIR=.", "VM_GLOBAL_FAST=", "VM_PARALLEL_BUILDS=0"),
            f"OPT_FAST=-O{int(_worth_optimising(work))}",
            *(_toolchain() or []),
        ]
        watchdog.run(["make", "-f", "Vtop.mk", f"-j{thread_count()}", *variables], folder, wait)
        # Verilator has no X. Random bits stand in for it, and show up as wrong sums.
        return ["./Vtop", "+verilator+rand+reset+2", "+verilator+seed+1"]


def _plain_build(work: Workload) -> float:
    return 7 + 3e-4 * work.size


def _plain_cycle(work: Workload) -> float:
    return 1.2e-5 + 4e-10 * work.size


def _worth_optimising(work: Workload) -> bool:
    saved = work.cycles * _plain_cycle(work) * (1 - 1 / _OPTIMISED_RUN)
    return saved > _plain_build(work) * (_OPTIMISED_BUILD - 1)


def _main_with_runtime(folder: Path) -> str:
    """cocotb's `main` and Verilator's library as one file, so that their long headers are read once."""
    makefile = folder / "Vtop_classes.mk"
    if not makefile.is_file():
        raise ClausewrightError(f"verilator ended without writing a simulator; {_INSTALL}")
    library = re.findall(r"^\s+(verilated\w*) \\$", makefile.read_text(), re.MULTILINE)
    return (
        "".join(f'#include "{name}.cpp"\n' for name in library)
        + packaged("verilator_main.cpp")
        + Path(config.share_dir, "lib", "verilator", "verilator.cpp").read_text()
    )


def _ask(*arguments: str) -> str:
    """What verilator prints, or nothing if it fails."""
    try:
        return "\n".join(Watchdog(None).run(["verilator", *arguments], Path(os.sep), patience(0)))
    except ClausewrightError:
        return ""


def _toolchain() -> list[str] | None:
    """The variables that Make needs to find a compiler: none if Verilator's own is on PATH."""
    root = _ask("--getenv", "VERILATOR_ROOT").rpartition("\n")[2]  # Perl's warnings may come first
    makefile = Path(root, "include", "verilated.mk")
    own = re.search(r"^CXX = (\S+)", makefile.read_text(), re.MULTILINE) if makefile.is_file() else None
    if own and shutil.which(own[1]):
        return []
    return ["CXX=c++", "LINK=c++", "AR=ar"] if own and shutil.which("c++") else None
