"""Synthesises a core with Yosys, and writes its gates together with Yosys's own models of them."""

import json
from pathlib import Path

from clausewright.errors import require
from clausewright.hdl.boards.synthesis import synthesis_commands
from clausewright.hdl.cost import Chip
from clausewright.hdl.tools import run_tool
from clausewright.hdl.verilog import MODULE
from clausewright.hdl.watchdog import Watchdog

NETLIST_FILE = "netlist.v"

_CELLS_FILE = "cells.json"


def write_netlist(source: str, chip: Chip, folder: Path, watchdog: Watchdog) -> None:
    """Makes `NETLIST_FILE` of `source`, both in `folder`. It has the same module, and needs no other file."""
    script = [
        f"read_verilog {source}",
        *_synthesis(chip),
        # Synthesis leaves the cells as empty boxes. Their models take the boxes' place.
        f"design -stash gates; design -copy-from gates {MODULE}",
        f"read_verilog -defer +/{chip.family}/cells_sim.v",
        f"hierarchy -top {MODULE}; proc; flatten -wb",
        f"tee -q -o {_CELLS_FILE} stat -json {MODULE}",
        f"hierarchy -top {MODULE} -purge_lib; opt_expr -keepdc; splitnets; opt_clean -purge; rename -hide; opt_clean",
        f"write_verilog -noattr {NETLIST_FILE}",
    ]
    (folder / "netlist.ys").write_text("\n".join(script) + "\n")
    run_tool("yosys", ["-q", "netlist.ys"], folder, watchdog)
    (module,) = json.loads((folder / _CELLS_FILE).read_text())["modules"].values()
    # Yosys's own operators start with $. Any other cell that is left had no model to take its place.
    boxes = [kind for kind in module["num_cells_by_type"] if not kind.startswith("$") or kind.startswith("$paramod")]
    require(
        not boxes,
        f"Yosys has no model of the {chip.name}'s cell {', '.join(boxes)}, so this netlist cannot be simulated; "
        "verify the Verilog instead",
    )


def _synthesis(chip: Chip) -> list[str]:
    """That of `build`. But Yosys has no model of the ECP5's block RAM, so there the memories stay as they are."""
    first, *rest = synthesis_commands(chip, MODULE)
    parts = ("-run :map_ram", "-run map_gates:check") if chip.family == "ecp5" else ("-run :check",)
    return [*(first.replace("-run :check", part) for part in parts), *rest]
