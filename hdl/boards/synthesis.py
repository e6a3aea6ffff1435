"""How Yosys is asked to map a design to a chip."""

from ..cost import Chip

# The ECP5's wide multiplexers save few levels here, and cost LUTs and routing. Its multipliers would not be pipelined.
_SYNTHESIS = {"ice40": "synth_ice40", "ecp5": "synth_ecp5 -nowidelut -nodsp"}


def synthesis_commands(chip: Chip, top: str) -> list[str]:
    """Those that follow `read_verilog`. The script's own last part is left out, for its slow `autoname`."""
    return [
        f"{_SYNTHESIS[chip.family]} -top {top} -run :check",
        "hierarchy -check",
        "stat",
        "check -noinit",
        "blackbox =A:whitebox",
    ]
