"""Chooses a simulator."""

from clausewright.errors import require

from .cxxrtl import Cxxrtl
from .icarus import Icarus
from .verilator import Verilator
from .verilog_simulator import VerilogSimulator, Workload

AMARANTH = "amaranth"
SIMULATORS = ("auto", Verilator.name, Cxxrtl.name, Icarus.name, AMARANTH)


def choose_simulator(name: str, work: Workload) -> VerilogSimulator | None:
    """The simulator called `name`, or for "auto" the quickest that works. None stands for Amaranth's."""
    require(name in SIMULATORS, f"there is no simulator called {name!r}; use one of {', '.join(SIMULATORS)}")
    candidates = [each for each in (Icarus(), Verilator(), Cxxrtl()) if name in ("auto", each.name)]
    for each in sorted(candidates, key=lambda s: s.build_seconds(work) + work.cycles * s.cycle_seconds(work)):
        obstacle = each.obstacle()
        if obstacle is None:
            return each
        require(name == "auto", f"cannot use the simulator {name}: {obstacle}")
    return None
