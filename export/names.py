"""The name that starts every file and identifier of an export, in C and in Verilog."""

import re

from clausewright.errors import require

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")


def check_name(name: str) -> None:
    require(
        NAME.fullmatch(name), f"the name is {name!r}; use a letter, and then up to 39 letters, digits and underscores"
    )
