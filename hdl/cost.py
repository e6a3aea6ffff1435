"""The chips, and the units in which a design's cost is counted."""

from typing import Literal

import msgspec


class Cost(msgspec.Struct, frozen=True):
    """Cells, as nextpnr counts them."""

    luts: int = 0
    """On an iCE40 these are logic cells, so a flip-flop with no LUT before it counts too."""
    block_rams: int = 0
    bulk_rams: int = 0
    """The UP5K's single-port RAMs of 16,384 × 16 bits, which a bitstream cannot fill."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.luts + other.luts, self.block_rams + other.block_rams, self.bulk_rams + other.bulk_rams)

    def within(self, room: "Cost") -> bool:
        return self.luts <= room.luts and self.block_rams <= room.block_rams and self.bulk_rams <= room.bulk_rams


class Chip(msgspec.Struct, frozen=True):
    name: str
    family: Literal["ice40", "ecp5"]
    cells: Cost


UP5K = Chip("iCE40 UP5K", "ice40", Cost(5280, 30, 4))
ECP5_25F = Chip("ECP5 25F", "ecp5", Cost(24288, 56))
ECP5_85F = Chip("ECP5 85F", "ecp5", Cost(83640, 208))

# The (width, depth) that one block RAM can have, with a port to write and one to read.
_BLOCK_RAM_SHAPES = {
    "ice40": ((16, 256), (8, 512), (4, 1024), (2, 2048)),
    "ecp5": ((36, 512), (18, 1024), (9, 2048), (4, 4096), (2, 8192), (1, 16384)),
}


def block_rams(chip: Chip, width: int, depth: int) -> int:
    return min(-(-width // bits) * -(-depth // words) for bits, words in _BLOCK_RAM_SHAPES[chip.family])
