"""Block RAMs that are written before they are read, and so need no initial contents."""

import re

from amaranth.lib.memory import Memory

_BLANK = re.compile(r"(\(\* written_first\b.*\n(?: *\(\*.*\n)* *reg .*\n) *initial begin\n(?:.* = .*\n)+ *end\n")


def blank_ram(width: int, depth: int) -> Memory:
    return Memory(shape=width, depth=depth, init=[], attrs={"ram_style": "block", "written_first": 1})


def without_blank_contents(verilog: str) -> str:
    """Amaranth writes a line of zeros for each word of a memory. Yosys takes minutes over 100,000 of them."""
    return _BLANK.sub(r"\1", verilog)
