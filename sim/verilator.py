"""Verilator: slow to start, quick to run."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from clausewright import ClausewrightError
from clausewright.errors import require
from clausewright.hdl.watchdog import Watchdog
from clausewright.parallel import thread_count

from .cocotb_simulator import CocotbSimulator
from .verilog_simulator import BENCH_MODULE, Workload, packaged, patience

_OLDEST = 5.036  # what cocotb 2.1 demands
_INSTALL = "install one (micromamba install -c conda-forge verilator)"

_OPTIONS = (
    *("--cc", "--exe", "--vpi", "--prefix", "Vtop", "--top-module", BENCH_MODULE, "-Mdir", "."),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--x-assign", "unique", "--x-initial", "unique"),
    *("-fno-dfg", "-fno-gate"),  # they undo the clause trees and the window's division into words
)

# Verilator's own rules compile many files, each of which reads its long headers again, and all at one level.
_MAKEFILE = """\
include Vtop.mk
bench: hot.o cold.o ; $(LINK) $(LDFLAGS) $^ -Wl,-rpath,cocotb -Lcocotb -lcocotbvpi_verilator $(LDLIBS) $(LIBS) -o $@
hot.o: hot.cpp ; $(CXX) $(CXXFLAGS) $(CPPFLAGS) $(HOT) -c $<
cold.o: cold.cpp ; $(CXX) $(CXXFLAGS) $(CPPFLAGS) -O0 -c $<
"""


class Verilator(CocotbSimulator):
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
        return _level(work).build_seconds(work)

    def cycle_seconds(self, work: Workload) -> float:
        return _level(work).cycle_seconds(work)

    def build(
        self, folder: Path, sources: list[str], ports: list[str], work: Workload, watchdog: Watchdog
    ) -> list[str]:
        from cocotb_tools import config

        wait = patience(self.build_seconds(work))
        # Make cannot take a path with a space, so it is given only names inside the folder.
        (folder / "cocotb").symlink_to(config.libs_dir)
        # cocotb's own runner makes every signal public, which forbids nearly all optimisation.
        public = (f'public_flat_rd -module "{BENCH_MODULE}" -var "{port}"\n' for port in ports)
        (folder / "ports.vlt").write_text("`verilator_config\n" + "".join(public))
        watchdog.run(["verilator", *_OPTIONS, "ports.vlt", *sources], folder, wait)
        _write_units(folder)
        (folder / "Makefile").write_text(_MAKEFILE)
        variables = ["CURDIR=.", f"HOT={_level(work).option}", *(_toolchain() or [])]
        watchdog.run(["make", "bench", f"-j{thread_count()}", *variables], folder, wait)
        # Verilator has no X. Random bits stand in for it, and show up as wrong sums.
        return ["./bench", "+verilator+rand+reset+2", "+verilator+seed+1"]


class _Level(NamedTuple):
    """A level of the C++ optimiser, and the seconds that each unit of a design's size then costs."""

    option: str
    to_build: float
    a_cycle: float

    def build_seconds(self, work: Workload) -> float:
        return 6 + self.to_build * work.size

    def cycle_seconds(self, work: Workload) -> float:
        return self.a_cycle * (1000 + work.size)


def _level(work: Workload) -> _Level:
    levels = (_Level("-O0", 4e-4, 6e-10), _Level("-O1", 9e-4, 2e-10))
    return min(levels, key=lambda level: level.build_seconds(work) + work.cycles * level.cycle_seconds(work))


def _write_units(folder: Path) -> None:
    """Joins all the C++ in two files: the design's logic, and the rest, which is not worth optimising."""
    from cocotb_tools import config

    listing = folder / "Vtop_classes.mk"
    require(listing.is_file(), f"verilator ended without writing a simulator; {_INSTALL}")
    names = re.findall(r"^\s+((?:Vtop|verilated)\w*) \\$", listing.read_text(), re.MULTILINE)
    hot = [name for name in names if name.startswith("Vtop") and not name.endswith("Slow")]
    cocotb_main = Path(config.share_dir, "lib", "verilator", "verilator.cpp").read_text()
    (folder / "hot.cpp").write_text(_includes(hot) + packaged("verilator_main.cpp") + cocotb_main)
    (folder / "cold.cpp").write_text(_includes([name for name in names if name not in hot]))


def _includes(names: list[str]) -> str:
    return "".join(f'#include "{name}.cpp"\n' for name in names)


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
