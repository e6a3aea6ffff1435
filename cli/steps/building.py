"""Builds for a board, or with no folder only estimates."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from clausewright import Composite
from clausewright.console import Console

from ..command import Report

if TYPE_CHECKING:
    from clausewright.hdl.boards import Build

_ONLY_ESTIMATES = "These are estimates: nothing was built."


def build_for_fpga(
    console: Console,
    model: Composite,
    board: str,
    folder: Path | None,
    seed: int,
    timeout: float | None = None,
    **options: Any,
) -> Report:
    from clausewright.hdl import boards

    if folder is None:
        plan = boards.estimate(model, board, **options)
        return Report(msgspec.to_builtins(plan), [*plan.lines(), _ONLY_ESTIMATES])
    return bitstream_report(
        boards.build(model, board, folder, seed=seed, timeout=timeout, say=console.say, **options), folder
    )


def bitstream_report(made: "Build", folder: Path) -> Report:
    places = {"bitstream": folder / made.bitstream, "flash_image": folder / made.flash_image}
    fields = msgspec.to_builtins(made) | places | {"flash_command": made.flash_command(folder)}
    return Report(fields, made.summary(folder))


def build_for_microcontroller(
    model: Composite,
    board: str,
    folder: Path | None,
    flash: str | None = None,
    ram: str | None = None,
    clock: float | None = None,
    **options: Any,
) -> Report:
    from clausewright.export.c.microcontrollers import find_microcontroller
    from clausewright.sim.c import build_c, measure_c

    device = find_microcontroller(board, flash, ram, clock)
    if folder is None:
        plan = measure_c(model, device, estimate=True, **options)
        return Report(asdict(plan), [*plan.lines(), _ONLY_ESTIMATES])
    made = build_c(model, device, folder, **options)
    return Report(asdict(made), [*made.lines(), f"The C and this report are in {folder}."])
