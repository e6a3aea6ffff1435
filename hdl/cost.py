"""The chips, and the units in which a design's cost is counted."""

from collections.abc import Mapping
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
_BLOCK_PRICE = {"ice40": 64, "ecp5": 128}  # in Yosys's libraries, where a flip-flop is 1, and so are 16 bits of ROM


def priced(parts: Mapping[str, int], luts: Mapping[str, tuple[float, float]], chip: Chip) -> Cost:
    """Of so many of each part. `luts` has a part's price on an iCE40 and on an ECP5."""
    return Cost(round(sum(count * luts[name][chip.family == "ecp5"] for name, count in parts.items())))


def block_rams(chip: Chip, width: int, depth: int) -> int:
    return min(-(-width // bits) * -(-depth // words) for bits, words in _BLOCK_RAM_SHAPES[chip.family])


def ram_cost(chip: Chip, width: int, depth: int) -> Cost:
    """Of a memory with a port to write and one to read, which Yosys puts wherever it finds it cheapest."""
    blocks = block_rams(chip, width, depth)
    if chip.family == "ice40":
        return Cost(block_rams=blocks) if width * depth > _BLOCK_PRICE["ice40"] * blocks else Cost(2 * width * depth)
    banks = -(-depth // 16)
    cells, multiplexers = banks * -(-width // 4), (banks - 1) * width  # a cell is 16 × 4 bits in six LUTs
    return (
        Cost(6 * cells + multiplexers)
        if 4 * cells + multiplexers / 2 < _BLOCK_PRICE["ecp5"] * blocks
        else Cost(block_rams=blocks)
    )


def rom_cost(chip: Chip, width: int, depth: int) -> Cost:
    blocks, tables = block_rams(chip, width, depth), width * depth / 16
    return Cost(block_rams=blocks) if tables > _BLOCK_PRICE[chip.family] * blocks else Cost(round(2 * tables))
