"""Icarus Verilog: quick to start, slow to run, and it shows X and Z."""

import shutil
from pathlib import Path

from clausewright.hdl.watchdog import Watchdog

from .cocotb_simulator import CocotbSimulator
from .verilog_simulator import BENCH_MODULE, Workload, packaged, patience


class Icarus(CocotbSimulator):
    name = "icarus"

    def _missing_tool(self) -> str | None:
        for tool in ("iverilog", "vvp"):
            if not shutil.which(tool):
                return f"{tool} is not on PATH; install Icarus Verilog (apt install iverilog)"
        return None

    def build_seconds(self, work: Workload) -> float:
        return 0.1 + 3e-5 * work.size

    def cycle_seconds(self, work: Workload) -> float:
        return 3e-5 + 4e-8 * work.size

    def build(
        self, folder: Path, sources: list[str], ports: list[str], work: Workload, watchdog: Watchdog
    ) -> list[str]:
        from cocotb_tools import config

        (folder / "clock.v").write_text(packaged("icarus_clock.v"))
        # As SystemVerilog, a block of the bench that has seen only initial values would not have run yet.
        command = ["iverilog", "-g2005", "-s", BENCH_MODULE, "-s", "clausewright_clock", "-o", "bench.vvp"]
        command += [*sources, "clock.v"]
        watchdog.run(command, folder, patience(self.build_seconds(work)))
        return ["vvp", "-n", "-m", config.lib_entry("vpi", "icarus"), "bench.vvp", "-none"]
