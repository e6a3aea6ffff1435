"""The cells that an engine takes, from its structure."""

from ..cost import Chip, Cost, block_rams
from .dimensions import Dimensions
from .microcode import microcode_for
from .plane_store import plane_depth
from .program import CHUNK
from .store import SPRAM_BITS, SPRAM_DEPTH


def estimate(engine: Dimensions, chip: Chip) -> Cost:
    return Cost(_luts(engine, chip), fixed_block_rams(engine, chip)) + _banks(engine, chip)


def fixed_block_rams(engine: Dimensions, chip: Chip) -> int:
    """Those that do not hold the model."""
    code = microcode_for(engine.program, engine.word_bits)
    roms = sum(block_rams(chip, rom.width, rom.depth) for rom in (code.passes, code.reads) if rom.in_block_ram)
    planes = engine.tile_chunks * block_rams(chip, CHUNK, plane_depth(engine))
    sums = block_rams(chip, engine.slot_weights * engine.sum_bits, engine.slots)
    return roms + engine.units * (planes + sums)


def _banks(engine: Dimensions, chip: Chip) -> Cost:
    if chip.cells.bulk_rams:
        return Cost(bulk_rams=engine.banks * engine.word_bits // SPRAM_BITS * -(-engine.depth // SPRAM_DEPTH))
    return Cost(block_rams=engine.banks * block_rams(chip, engine.word_bits, engine.depth))


def _luts(engine: Dimensions, chip: Chip) -> int:
    lane = 14 * engine.passes.value_bits
    unit = 400 + engine.width * (engine.width.bit_length() + 2) + 4 * engine.slot_weights * engine.sum_bits
    return 1200 + engine.lanes * lane + engine.units * unit
