"""A board's report or estimate, as the rows that the explanation's page shows."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from clausewright import ClausewrightError, Composite
from clausewright.errors import naming, require

if TYPE_CHECKING:
    from clausewright.export.c.microcontrollers import Processor
    from clausewright.export.explain import Budget, Hardware
    from clausewright.hdl.boards.report import Plan
    from clausewright.hdl.choice import Request
    from clausewright.sim.c import CBuild

_ESTIMATED = "These are the cost model's estimates: nothing was built."


class _Origin(msgspec.Struct):
    """What the reports for an FPGA and for a microcontroller both hold."""

    board: str
    model_fingerprint: str


def built_rows(model: Composite, report: Path) -> "Hardware":
    """From the report.json that `build` wrote for this very model."""
    from clausewright.export import fingerprint
    from clausewright.export.c.microcontrollers import is_microcontroller
    from clausewright.hdl.boards import BOARD_NAMES, find_board
    from clausewright.hdl.boards.report import Build
    from clausewright.hdl.choice import Request
    from clausewright.sim.c import CBuild

    with naming(f"cannot use {report} as the report of `build`"):
        text = report.read_bytes()
        origin = msgspec.json.decode(text, type=_Origin)
        require(
            origin.model_fingerprint == fingerprint(model),
            "it is of another model; build this one, or give --board for an estimate",
        )
        if is_microcontroller(origin.board):
            return microcontroller_rows(model, msgspec.json.decode(text, type=CBuild))
        build = msgspec.json.decode(text, type=Build)
        # Finding a board of the user's own would run code that the report names.
        known = build.board in BOARD_NAMES
        return fpga_rows(
            model, build, Request(find_board(build.board), build.core, build.width, build.link) if known else None
        )


def estimated_rows(model: Composite, board: str, flash: str | None, ram: str | None) -> "Hardware":
    """What `build --estimate` gives, or its reason to refuse the model."""
    from clausewright.export.c.microcontrollers import find_microcontroller, is_microcontroller
    from clausewright.hdl.boards import estimate, find_board
    from clausewright.hdl.choice import Request, refusal
    from clausewright.sim.c import measure_c

    if is_microcontroller(board):
        device = find_microcontroller(board, flash, ram)
        footprint = device.footprint(model)
        try:
            device.check(footprint)
        except ClausewrightError as error:
            return _refused(device.name, str(error), _flash_budget(model, device, footprint.flash))
        return microcontroller_rows(model, measure_c(model, device, estimate=True))
    request = Request(find_board(board))
    if request.best(model):
        return fpga_rows(model, estimate(model, request.board), request)
    budgets = (_fpga_budget(smaller, request) for smaller in _halvings(model))
    budget = next(filter(None, budgets), None)
    return _refused(f"{request.board.name} ({request.board.chip.name})", refusal(model, request), budget)


def _refused(title: str, reason: str, budget: "Budget | None") -> "Hardware":
    from clausewright.export.explain import Hardware

    return Hardware(title, _ESTIMATED, (), (), budget, f"{reason[0].upper()}{reason[1:].rstrip('.')}.", estimated=True)


def microcontroller_rows(model: Composite, build: "CBuild") -> "Hardware":
    from clausewright.export.c.microcontrollers import find_microcontroller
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
    source = f"{sizes}, with start-up code and input. The speed is an estimate."
    budget = _flash_budget(model, find_microcontroller(build.board, build.flash_budget, build.ram_budget), build.flash)
    return Hardware(build.board, source, resources, facts, budget, estimated=not build.linked)


def fpga_rows(model: Composite, plan: "Plan", request: "Request | None") -> "Hardware":
    """From an estimate or a `Build`, and the `request` that it met if that is known."""
    from clausewright.export.explain import Hardware, Resource
    from clausewright.hdl.boards.report import Build

    cells, source, clock = plan.estimate, _ESTIMATED, ""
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
    budget = _fpga_budget(model, request, cells.luts) if request else None
    title, shown = f"{plan.board} ({plan.chip.name})", tuple(each for each in resources if each.room)
    return Hardware(title, source, shown, facts, budget, estimated=not isinstance(plan, Build))


def _flash_budget(model: Composite, device: "Processor", used: int) -> "Budget | None":
    remark = "RAM or speed may set a lower limit."
    return _budget(model, lambda each: device.footprint(each).flash, used, "bytes of flash", device.flash, remark)


def _fpga_budget(model: Composite, request: "Request", luts: int | None = None) -> "Budget | None":
    """An engine is limited by its memory, and a wired core by its logic, of which a build used `luts`."""
    from clausewright.hdl.engine import Engine

    if not (choice := request.best(model)):
        return None
    shape, chip = choice.shape, request.board.chip
    if isinstance(shape, Engine):
        remark = "The limit is this engine's memory for clauses. A larger model is also slower."
        return _budget(model, shape.bytes_needed, None, "bytes of memory", shape.bytes_held, remark)
    unit = "logic cells" if chip.family == "ice40" else "LUTs"
    remark = "The limit is the wired core's, with room left for routing. Past it, the slower engine may still fit."
    link = choice.cost.luts - shape.cost(model, chip).luts
    return _budget(model, lambda each: link + shape.cost(each, chip).luts, luts, unit, request.room.luts, remark)


def _budget(
    model: Composite, cost: Callable[[Composite], int], used: int | None, unit: str, limit: int, remark: str
) -> "Budget | None":
    """The `cost` of `model` and of its halvings, scaled to what a build `used`. None if it is too small to halve."""
    from clausewright.export.explain import Budget

    models = [model, *_halvings(model)]
    costs = list(map(cost, models))
    if len(costs) < 2 or costs[1] >= costs[0]:
        return None
    scale = (used or costs[0]) / costs[0]
    rows = [(each.clause_count, each.literal_count, scale * own) for each, own in zip(models, costs, strict=True)]
    return Budget(unit, limit, tuple(reversed(rows)), remark)


def _halvings(model: Composite) -> Iterator[Composite]:
    """With a half of the clauses, a quarter and so on, while every specialist still has a vote."""
    from clausewright.hdl.choice import thinned

    most = max(len(each.clauses) for each in model.specialists)
    smaller = (thinned(model, 0.5**step) for step in range(1, most.bit_length()))
    return takewhile(lambda each: all(part.voting.any() for part in each.specialists), smaller)
