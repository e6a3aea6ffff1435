"""Holds a model against a microcontroller's budget, and writes its C with a report."""

from dataclasses import dataclass

from clausewright import Composite
from clausewright.atomic import PathLike
from clausewright.errors import require
from clausewright.export import fingerprint
from clausewright.export.c import DEFAULT_NAME, c_files
from clausewright.export.c.microcontrollers import Processor
from clausewright.export.c.source import write_files
from clausewright.export.readable_json import readable_json

from .verification import linked_sizes


@dataclass(frozen=True)
class CBuild:
    board: str
    model_fingerprint: str
    clauses: int
    linked: bool
    """Otherwise the sizes are estimates from above."""
    flash: int
    flash_budget: int
    ram: int
    ram_budget: int
    stack: int | None
    """The part of `ram` that is stack, if it was linked."""
    estimated_instructions: int
    """For an image. `verify` counts them."""
    clock_mhz: float
    cycles_per_instruction: float
    """Assumed."""
    images_per_second: float

    def lines(self) -> list[str]:
        stack = f", of which {self.stack:,} are stack" if self.linked else ""
        return [
            f"{'Linked' if self.linked else 'Estimated from above, with no compiler,'} for a {self.board}: "
            f"{self.flash:,} of {self.flash_budget:,} bytes of flash, and {self.ram:,} of {self.ram_budget:,} bytes "
            f"of RAM{stack}. Start-up code and the input buffer are counted.",
            f"An image is estimated at {self.estimated_instructions:,} instructions: {self.images_per_second:,.1f} "
            f"images a second at {self.clock_mhz:g} MHz, if an instruction takes {self.cycles_per_instruction} cycles.",
        ]


def measure_c(
    model: Composite,
    board: Processor,
    *,
    name: str = DEFAULT_NAME,
    min_rate: float | None = None,
    timeout: float | None = None,
    estimate: bool = False,
) -> CBuild:
    """Links the model's C if the cross-compiler is there, and refuses what does not fit. `estimate` runs no tool."""
    require(
        not estimate or (timeout is None and name == DEFAULT_NAME),
        "an estimate writes no C and runs no tool, so a name or a timeout has no effect; leave it out",
    )
    footprint, stack = board.footprint(model), None
    if not estimate and (sizes := linked_sizes(model, board, name, timeout)):
        flash, ram, stack = sizes
        footprint = footprint._replace(flash=flash, ram=ram)
    board.check(footprint, min_rate)
    return CBuild(
        board=board.name,
        model_fingerprint=fingerprint(model),
        clauses=model.clause_count,
        linked=stack is not None,
        flash=footprint.flash,
        flash_budget=board.flash,
        ram=footprint.ram,
        ram_budget=board.ram,
        stack=stack,
        estimated_instructions=footprint.instructions,
        clock_mhz=board.clock,
        cycles_per_instruction=board.cpu.cycles_per_instruction,
        images_per_second=footprint.images_per_second,
    )


def build_c(
    model: Composite,
    board: Processor,
    folder: PathLike,
    *,
    name: str = DEFAULT_NAME,
    min_rate: float | None = None,
    timeout: float | None = None,
) -> CBuild:
    """Writes the C, `report.json` and `report.txt` in `folder`; or nothing, if the model does not fit."""
    files, report = c_files(model, name), measure_c(model, board, name=name, min_rate=min_rate, timeout=timeout)
    reports = {"report.json": readable_json(report).decode(), "report.txt": "\n".join(report.lines()) + "\n"}
    write_files(files | reports, folder)
    return report
