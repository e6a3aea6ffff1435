"""Synthesises a core with Yosys, and writes its gates together with Yosys's own models of them."""

import json
import re
from pathlib import Path

from clausewright.errors import require
from clausewright.hdl.boards.synthesis import synthesis_commands
from clausewright.hdl.cost import Chip
from clausewright.hdl.tools import run_tool
from clausewright.hdl.verilog import MODULE
from clausewright.process import Watchdog

NETLIST_FILE = "netlist.v"

_GATES_FILE, _CELLS_FILE, _MODELS_FILE, _SCRIPT_FILE = "gates.il", "cells.json", "models.v", "netlist.ys"
_SPRAM = "SB_SPRAM256KA"  # the simulator is given the text of this one's model
# No core turns the power off. For the sake of that, Yosys, and so CXXRTL, would make a register of each word.
_POWER_LOSS = re.compile(r"^\talways @\(negedge POWEROFF\).*?^\tend\n|, posedge off", re.DOTALL | re.MULTILINE)


def write_netlist(source: str, chip: Chip, folder: Path, watchdog: Watchdog, module: str = MODULE) -> None:
    """Makes `NETLIST_FILE` of `source`, both in `folder`. It has the same module, and needs no other file."""
    models = f"+/{chip.family}/cells_sim.v"
    synthesis = [f"read_verilog {source}", *_synthesis(chip, module), f"write_rtlil {_GATES_FILE}"]
    run_tool("yosys", ["-q", "-p", "; ".join(synthesis)], folder, watchdog)
    script = [
        f"read_rtlil {_GATES_FILE}",
        # Synthesis leaves the cells as empty boxes. Their models take the boxes' place.
        f"design -stash gates; design -copy-from gates {module} ={_SPRAM}",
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
    spram = re.search(rf"^module {_SPRAM}\b.*?^endmodule\n", (folder / _MODELS_FILE).read_text(), re.DOTALL | re.M)
    if spram and _SPRAM in boxes:
        boxes.remove(_SPRAM)
        with (folder / NETLIST_FILE).open("a") as netlist:
            netlist.write(_POWER_LOSS.sub("", spram[0]))
    require(
        not boxes,
        f"Yosys has no model of the {chip.name}'s cell {', '.join(boxes)}, so this netlist cannot be simulated; "
        "verify the Verilog instead",
    )


def _synthesis(chip: Chip, module: str) -> list[str]:
    """That of `build`. But Yosys has no model of the ECP5's block RAM, so there the memories stay as they are."""
    first, *rest = synthesis_commands(chip, module)
    parts = ("-run :map_ram", "-run map_gates:check") if chip.family == "ecp5" else ("-run :check",)
    return [*(first.replace("-run :check", part) for part in parts), *rest]


def _boxes(statistics: Path) -> list[str]:
    """The kinds of cell that no model has replaced. Yosys's own operators start with $."""
    (module,) = json.loads(statistics.read_text())["modules"].values()
    return [kind for kind in module["num_cells_by_type"] if not kind.startswith("$") or kind.startswith("$paramod")]
