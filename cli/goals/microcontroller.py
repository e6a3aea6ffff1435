"""A microcontroller's flash, RAM and clock as a goal."""

from dataclasses import asdict, dataclass
from pathlib import Path

from clausewright import Composite
from clausewright.arrays import Bytes
from clausewright.console import Console
from clausewright.export.c.microcontrollers import Processor

from ..command import Report
from ..reports import verify_c
from ..steps.hardware_rows import microcontroller_rows
from .goal import Goal, Made


@dataclass(frozen=True)
class MicrocontrollerGoal(Goal):
    device: Processor

    @property
    def files(self) -> list[str]:
        return ["model.c", "model.h", "report.json", "report.txt"]

    def fits(self, model: Composite) -> bool:
        return self.device.fits(model, self.min_rate)

    def check_possible(self, least: Composite, console: Console) -> None:
        from clausewright.sim.c import host_compiler

        self.device.check(self.device.footprint(least), self.min_rate)
        if missing := " and ".join(self.device.toolchain.missing_tools()):
            host_compiler()
            console.say(f"Without {missing}, the C will be verified on this machine, not on a {self.device.name}.")

    def verify(self, model: Composite, inputs: Bytes, console: Console) -> Report:
        return verify_c(console, model, inputs, board=None if self.device.toolchain.missing_tools() else self.device)

    def build(self, model: Composite, work: Path, destination: Path, console: Console) -> Made:
        from clausewright.sim.c import build_c

        made = build_c(model, self.device, work, min_rate=self.min_rate)
        lines = [*made.lines(), f"Add {destination / 'model.c'} and its header to your firmware."]
        return Made(Report(asdict(made), lines), microcontroller_rows(model, made))

    def _describe(self) -> str:
        return f"{self.device}{f', at {self.device.clock:.10g} MHz,' if self.min_rate else ''}"

    def _estimate(self, model: Composite) -> Report:
        from clausewright.sim.c import measure_c

        plan = measure_c(model, self.device, estimate=True)
        return Report(asdict(plan), plan.lines())
