"""Synthesises a core with Yosys, and writes its gates together with Yosys's own models of them."""

import json
import re
from pathlib import Path

from clausewright.errors import require
from clausewright.hdl.families import Chip, family_of
from clausewright.hdl.tools import run_tool
from clausewright.hdl.verilog import MODULE
from clausewright.process import Watchdog

NETLIST_FILE = "netlist.v"

_GATES_FILE, _CELLS_FILE, _MODELS_FILE, _SCRIPT_FILE = "gates.il", "cells.json", "models.v", "netlist.ys"


def write_netlist(source: str, chip: Chip, folder: Path, watchdog: Watchdog, module: str = MODULE) -> None:
    """Makes `NETLIST_FILE` of `source`, both in `folder`. It has the same module, and needs no other file."""
    family = family_of(chip)
    models, verbatim = family.cell_models, family.verbatim_cells
    commands = family.synthesis_commands(module, simulated=True)
    synthesis = [f"read_verilog {source}", *commands, f"write_rtlil {_GATES_FILE}"]
    run_tool("yosys", ["-q", "-p", "; ".join(synthesis)], folder, watchdog)
    script = [
        f"read_rtlil {_GATES_FILE}",
        # Synthesis leaves the cells as empty boxes. Their models take the boxes' place.
        f"design -stash gates; design -copy-from gates {module}" + "".join(f" ={cell}" for cell in verbatim),
        f"read_verilog -defer {models}; write_file {_MODELS_FILE} {models}",
        f"hierarchy -top {module}; proc; flatten -wb",
        # A model picks a LUT's output from its table. With the table folded in, it is far quicker to simulate.
        "opt_expr -keepdc; simplemap t:$mux; opt_expr -keepdc -mux_bool; opt_merge -keepdc; opt_expr -keepdc",
        f"hierarchy -top {module} -purge_lib; splitnets; opt_clean -purge; rename -hide; opt_clean",
        "setundef -zero t:$memwr*",  # a masked bit is never written, but Verilator fails on its address of X
        f"tee -q -o {_CELLS_FILE} stat -json {module}",
        f"write_verilog -noattr {NETLIST_FILE}",
    ]
    (folder / _SCRIPT_FILE).write_text("\n".join(script) + "\n")
    run_tool("yosys", ["-q", _SCRIPT_FILE], folder, watchdog, packaged=True)  # an older Yosys fails on these models
    boxes = _boxes(folder / _CELLS_FILE)
    for cell, adapt in verbatim.items():
        model = re.search(rf"^module {cell}\b.*?^endmodule\n", (folder / _MODELS_FILE).read_text(), re.DOTALL | re.M)
        if model and cell in boxes:
            boxes.remove(cell)
            with (folder / NETLIST_FILE).open("a") as netlist:
                netlist.write(adapt(model[0]))
    require(
        not boxes,
        f"Yosys has no model of the {chip.name}'s cell {', '.join(boxes)}, so this netlist cannot be simulated; "
        "verify the Verilog instead",
    )


def _boxes(statistics: Path) -> list[str]:
    """The kinds of cell that no model has replaced. Yosys's own operators start with $."""
    (module,) = json.loads(statistics.read_text())["modules"].values()
    return [kind for kind in module["num_cells_by_type"] if not kind.startswith("$") or kind.startswith("$paramod")]
