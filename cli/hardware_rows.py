"""A board's report or estimate, as the rows that the explanation's page shows."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from clausewright import Composite
from clausewright.errors import naming, require

if TYPE_CHECKING:
    from clausewright.export.explain import Hardware
    from clausewright.hdl.boards.report import Plan


def built_rows(model: Composite, report: Path) -> "Hardware":
    """From the report.json that `build` wrote for this very model."""
    from clausewright.export import fingerprint
    from clausewright.hdl.boards.report import Build

    with naming(f"cannot read {report} as the report of `build`"):
        made = msgspec.json.decode(report.read_bytes(), type=Build)
    require(
        made.model_fingerprint == fingerprint(model),
        f"{report} is of another model; build this one, or give --board for an estimate",
    )
    return fpga_rows(made)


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
