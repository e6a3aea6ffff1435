"""An FPGA board as a goal."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from clausewright import Composite
from clausewright.arrays import Bytes
from clausewright.console import Console
from clausewright.errors import require
from clausewright.hdl import boards
from clausewright.hdl.boards.building import build_files
from clausewright.hdl.choice import Request, choose, fits
from clausewright.hdl.rates import core_rate_for, host_rate, link_rate

from ..command import Report
from ..reports import bitstream_report, verify_verilog
from ..steps.hardware_rows import fpga_rows
from .goal import Goal, Made, ShortfallError

_SHRINKAGE = 0.85
_SPARE_HASTE = 1.02


@dataclass(frozen=True)
class FpgaGoal(Goal):
    board: boards.Board
    core: str = "auto"
    link: str = "uart"
    baud: int | None = None
    max_luts: int | None = None

    @property
    def files(self) -> list[str]:
        return build_files(self.board)

    def fits(self, model: Composite) -> bool:
        options = self._options(model)
        return options["min_rate"] != math.inf and fits(model, self.board, **options) is not None

    def check_possible(self, least: Composite, console: Console) -> None:
        from clausewright.sim.simulators import Workload, choose_simulator

        most = link_rate(least, self.board, self.link, self.baud)
        require(
            self._options(least)["min_rate"] != math.inf,
            f"the {self.link.upper()} link carries at most {most:,.1f} of these inputs a second, and --min-rate is "
            f"{self.min_rate or 0:,.10g}; ask for less, or use smaller images, a higher --baud or another --link",
        )
        boards.estimate(least, self.board, baud=self.baud, **self._options(least))
        simulator = choose_simulator("auto", Workload(5000, 10**8))
        if os.name == "nt":
            console.say("Windows has only Amaranth's simulator, so verifying may take hours. In WSL it is quick.")
        elif simulator is None or simulator.name == "icarus":
            console.say("With no C++ compiler, verifying may take hours. Install one now (apt install g++).")

    def verify(self, model: Composite, inputs: Bytes, console: Console) -> Report:
        return verify_verilog(console, model, inputs, board=self.board, **self._options(model))

    def build(self, model: Composite, work: Path, destination: Path, console: Console) -> Made:
        options = self._options(model)
        try:
            made = boards.build(model, self.board, work, baud=self.baud, say=console.say, **options)
        except boards.RoutingError as error:
            fewer = int(_SHRINKAGE * choose(model, self.board, **options).cost.luts)
            raise ShortfallError(str(error), self.allowance._replace(most_luts=fewer)) from error
        rate = host_rate(model, self.board, made.images_per_second, made.link_images_per_second)
        if self.min_rate and rate < self.min_rate:
            haste = _SPARE_HASTE * choose(model, self.board, **options).images_per_second / made.images_per_second
            raise ShortfallError(
                f"at the {made.clock_mhz:.5g} MHz that routing allows, it gives only {rate:,.1f} images a second",
                self.allowance._replace(haste=max(haste, _SPARE_HASTE * self.allowance.haste)),
            )
        report = bitstream_report(made, destination)
        lines = [*report.lines[:-2], f"Together, a host should get {rate:,.1f} images a second.", *report.lines[-2:]]
        hardware = fpga_rows(model, made, Request(self.board, **options))
        return Made(Report(report.fields | {"host_images_per_second": rate}, lines), hardware)

    def _options(self, model: Composite) -> dict[str, Any]:
        """For `choose`. The rate is infinite if the link alone is too slow."""
        rate = self.min_rate
        if rate and self.through_link:
            rate = core_rate_for(model, self.board, rate, link_rate(model, self.board, self.link, self.baud))
        limits = [limit for limit in (self.max_luts, self.allowance.most_luts) if limit is not None]
        rate, luts = rate and rate * self.allowance.haste, min(limits, default=None)
        return {"core": self.core, "link": self.link, "min_rate": rate, "max_luts": luts}

    def _describe(self) -> str:
        parts = (
            f" in the {self.core} core" * (self.core != "auto"),
            f" in {self.max_luts:,} LUTs" if self.max_luts else "",
            f" in {self.allowance.most_luts:,} LUTs for routing" if self.allowance.most_luts else "",
            f" with {self.allowance.haste - 1:.1%} of the clock to spare" * (self.allowance.haste != 1),
            f" through its {self.link.upper()}" * (self.link != "uart" or bool(self.through_link and self.min_rate)),
            f" of {self.baud:,} baud" if self.baud else "",
        )
        return self.board.name + "".join(parts)

    def _estimate(self, model: Composite) -> Report:
        choice, cells = choose(model, self.board, **self._options(model)), self.board.chip.cells
        rate, core = choice.images_per_second, choice.shape.kind
        line = (
            f"The cost model puts the {core} core, of width {choice.shape.width}, on the {self.board.name} in "
            f"{choice.cost.luts:,} of {cells.luts:,} logic cells and {choice.cost.block_rams} of "
            f"{cells.block_rams} block RAMs, at {rate:,.0f} images a second."
        )
        fields = {"board": self.board.name, "core": core, "width": choice.shape.width, "images_per_second": rate}
        return Report(fields | {"cost": to_builtins(choice.cost)}, [line])
