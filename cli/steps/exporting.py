"""Writes a model as masks, Verilog or C."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clausewright import Composite
from clausewright.errors import require

from ..command import Report


def export_masks(model: Composite, folder: Path) -> Report:
    from clausewright.export import write_masks

    return _exported(model, folder, write_masks(model, folder), {"host_views": []}, [])


def export_verilog(model: Composite, folder: Path, **options: Any) -> Report:
    from clausewright.hdl import read_design, write_verilog
    from clausewright.hdl.bundle import absent_views
    from clausewright.hdl.verilog import DEFAULT_NAME

    with _garbage_left():
        files = write_verilog(model, folder, **options)
    design, fed = read_design(folder, options.get("name", DEFAULT_NAME)), [view.name for view in model.host_views]
    core, width, cycles = design.shape.kind, design.shape.width, design.ports.cycles_per_image
    lines = [f"It is the {core} core, of width {width}, and takes {cycles:,} clocks an image."]
    if fed:
        lines.append(f"The core does not compute these views; a host must feed it their bits: {', '.join(fed)}.")
    if absent := absent_views(model):
        lines.append(f"There is no bench, because its vectors need views that are not installed: {', '.join(absent)}.")
    fields = {"host_views": fed, "core": core, "width": width, "cycles_per_image": cycles}
    return _exported(model, folder, files, fields, lines)


def export_c(
    model: Composite,
    folder: Path,
    target: str,
    board: str | None = None,
    flash: str | None = None,
    ram: str | None = None,
    **naming: Any,
) -> Report:
    from clausewright.export.c import write_arduino, write_c
    from clausewright.export.c.microcontrollers import find_microcontroller

    fed = [view.name for view in model.host_views]
    fields: dict[str, Any] = {"host_views": fed}
    lines = [f"The C does not compute these views; its caller must feed it their bits: {', '.join(fed)}."] * bool(fed)
    if board is None:
        require(flash is None and ram is None, "--flash and --ram are a microcontroller's; name it with --board")
    else:
        from clausewright.sim.c import measure_c

        measured = measure_c(model, find_microcontroller(board, flash, ram), **naming)
        fields, lines = fields | asdict(measured), lines + measured.lines()
    return _exported(
        model, folder, (write_c if target == "c" else write_arduino)(model, folder, **naming), fields, lines
    )


@contextmanager
def _garbage_left() -> Iterator[None]:
    """Amaranth leaves millions of objects, and a command that is about to end need not take a second to free them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # they are now old, and so wait for a full collection
        gc.enable()


def _exported(model: Composite, folder: Path, files: list[Path], fields: dict[str, Any], lines: list[str]) -> Report:
    wrote = f"Wrote {', '.join(file.name for file in files)} in {folder}."
    return Report({"files": files, "clauses": model.clause_count} | fields, [wrote, *lines])
