"""A board's report or estimate, as the rows that the explanation's page shows."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from clausewright import Composite
from clausewright.errors import naming, require

if TYPE_CHECKING:
    from clausewright.export.explain import Hardware
    from clausewright.hdl.boards.report import Plan
    from clausewright.sim.c import CBuild


class _Origin(msgspec.Struct):
    """What the reports for an FPGA and for a microcontroller both hold."""

    board: str
    model_fingerprint: str


def built_rows(model: Composite, report: Path) -> "Hardware":
    """From the report.json that `build` wrote for this very model."""
    from clausewright.export import fingerprint
    from clausewright.export.c.microcontrollers import is_microcontroller
    from clausewright.hdl.boards.report import Build
    from clausewright.sim.c import CBuild

    with naming(f"cannot use {report} as the report of `build`"):
        text = report.read_bytes()
        origin = msgspec.json.decode(text, type=_Origin)
        require(
            origin.model_fingerprint == fingerprint(model),
            "it is of another model; build this one, or give --board for an estimate",
        )
        if is_microcontroller(origin.board):
            return microcontroller_rows(msgspec.json.decode(text, type=CBuild))
        return fpga_rows(msgspec.json.decode(text, type=Build))


def estimated_rows(model: Composite, board: str, flash: str | None, ram: str | None) -> "Hardware":
    """What `build --estimate` gives."""
    from clausewright.export.c.microcontrollers import find_microcontroller, is_microcontroller
    from clausewright.hdl.boards import estimate
    from clausewright.sim.c import measure_c

    if is_microcontroller(board):
        return microcontroller_rows(measure_c(model, find_microcontroller(board, flash, ram), estimate=True))
    return fpga_rows(estimate(model, board))


def microcontroller_rows(build: "CBuild") -> "Hardware":
    from clausewright.export.explain import Hardware, Resource

    sizes = "The sizes are those of linked firmware" if build.linked else "The sizes are estimates from above"
    resources = (
        Resource("Flash, in bytes", build.flash, build.flash_budget),
        Resource("RAM, in bytes", build.ram, build.ram_budget),
    )
    facts = (
        ("Work", f"about {build.estimated_instructions:,} instructions an image"),
        ("Clock", f"{build.clock_mhz:g} MHz, at an assumed {build.cycles_per_instruction:g} cycles an instruction"),
        ("Speed", f"about {build.images_per_second:,.1f} images a second"),
    )
    return Hardware(build.board, f"{sizes}, with start-up code and input. The speed is an estimate.", resources, facts)


def fpga_rows(plan: "Plan") -> "Hardware":
    """From an estimate, or from a `Build`."""
    from clausewright.export.explain import Hardware, Resource
    from clausewright.hdl.boards.report import Build

    cells, source, clock = plan.estimate, "These are the cost model's estimates: nothing was built.", ""
    if isinstance(plan, Build):
        cells, source = plan.used, "These figures are of the design as it was placed and routed."
        clock = f"; the routed design could run at {plan.routed_mhz:.1f} MHz"
    room = plan.chip.cells
    resources = (
        Resource("Logic cells" if plan.chip.family == "ice40" else "LUTs", cells.luts, room.luts),
        Resource("Block RAMs", cells.block_rams, room.block_rams),
        Resource("SPRAMs", cells.bulk_rams, room.bulk_rams),
    )
    kept = "each clause is gates" if plan.core == "wired" else "the clauses are data in memory"
    link = f"UART at {plan.baud:,} baud" if plan.baud else "SPI at its fastest"
    facts = (
        ("Core", f"{plan.core}, of width {plan.width}: {kept}"),
        ("Clock", f"{plan.clock_mhz:.5g} MHz{clock}"),
        ("Speed", f"{plan.images_per_second:,.0f} images a second, at {plan.cycles_per_image:,} clocks an image"),
        ("Link", f"at most {plan.link_images_per_second:,.1f} images a second, by {link}"),
    )
    return Hardware(f"{plan.board} ({plan.chip.name})", source, tuple(each for each in resources if each.room), facts)
