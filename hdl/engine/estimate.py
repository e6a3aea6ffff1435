"""The cells that an engine takes, from its structure."""

from amaranth.utils import ceil_log2, exact_log2

from clausewright import Composite

from ..capture import float_readings, guard_cost, stage_for
from ..cost import Chip, Cost, block_rams, priced
from ..winner import margin_cost
from .dimensions import Dimensions
from .microcode import microcode_for
from .passes import Kind
from .plane_store import plane_depth
from .program import CHUNK
from .store import SPRAM_BITS, SPRAM_DEPTH

ROWS_IN_FLIGHT = 4  # of readings: one leaves as results, one runs, and two wait in the capture
_BLOCK_RAM_DEPTHS = {"ice40": (256, 2048), "ecp5": (1024, 16384)}

PART_LUTS = {
    "engine": (661, 515),
    "scan bit": (8.07, 9.82),
    "ROM bit": (0.08, 0.09),
    "lane": (59, 28),
    "lane bit": (5.34, 3.23),
    "adder bit": (2.09, 4.91),
    "shifter bit": (0.59, 0.49),
    "neighbour bit": (0.92, 1.02),
    "bank bit": (3.74, 1.78),
    "layer bit": (0.66, 0.61),
    "unit bit": (8.9, 3.44),
    "word bit": (7.96, 0.49),
    "rotator bit": (1.01, 0.99),
    "sum bit": (3.96, 3.03),
    "sum register": (0.4, 0.1),
}
"""On an iCE40 and on an ECP5: counted from the design, then fitted to nextpnr's totals."""


def estimate(engine: Dimensions, chip: Chip) -> Cost:
    logic = priced(parts(engine, chip), PART_LUTS, chip)
    margin = margin_cost(chip, engine.sum_bits, loaded=True) if engine.unsure else Cost()
    return logic + Cost(block_rams=fixed_block_rams(engine, chip)) + _banks(engine, chip) + margin


def capture_cost(model: Composite, chip: Chip) -> Cost:
    """`estimate` leaves it out."""
    cost, floats = stage_for(model.capture).cost(chip) if model.capture else Cost(), float_readings(model.capture)
    return cost + guard_cost(floats, ROWS_IN_FLIGHT, chip) if floats else cost


def fixed_block_rams(engine: Dimensions, chip: Chip) -> int:
    """Those that do not hold the model."""
    code = microcode_for(engine.program, engine.word_bits)
    roms = sum(block_rams(chip, rom.width, rom.depth) for rom in (code.passes, code.reads) if rom.in_block_ram)
    planes = engine.tile_chunks * block_rams(chip, CHUNK, plane_depth(engine))
    sums = block_rams(chip, engine.slot_weights * engine.sum_bits, engine.slots) if engine.slots > 1 else 0
    return roms + engine.units * (planes + sums)


def _banks(engine: Dimensions, chip: Chip) -> Cost:
    if chip.cells.bulk_rams:
        return Cost(bulk_rams=engine.banks * engine.word_bits // SPRAM_BITS * -(-engine.depth // SPRAM_DEPTH))
    return Cost(block_rams=engine.banks * block_rams(chip, engine.word_bits, engine.depth))


def parts(engine: Dimensions, chip: Chip) -> dict[str, int]:
    """How many there are of each thing in `PART_LUTS`. Synthesis drops what the view program never uses."""
    code, passes = microcode_for(engine.program, engine.word_bits), engine.passes.passes
    kinds, lane_bits = {each.kind for each in passes}, engine.lanes * engine.passes.value_bits
    moves = any(tap.down or tap.right for each in passes for tap in each.taps)
    computes = kinds != {Kind.COMPARE}
    bank_bits, tile_bits = engine.banks * engine.word_bits, engine.units * engine.width
    plane_layers = _layers(plane_depth(engine), chip)
    bank_layers = -(-engine.depth // SPRAM_DEPTH) if chip.cells.bulk_rams else _layers(engine.depth, chip)
    return {
        "engine": 1,
        "scan bit": (moves + computes) * ceil_log2(engine.program.scratch_words),
        "ROM bit": sum(rom.width * rom.length for rom in (code.passes, code.reads) if not rom.in_block_ram),
        "lane": engine.lanes,
        "lane bit": lane_bits,
        "adder bit": lane_bits * computes,
        "shifter bit": lane_bits * (len(code.shifts) - 1),
        "neighbour bit": (engine.lanes - 1) * engine.passes.stored_bits * moves,
        "bank bit": bank_bits,
        "layer bit": bank_bits * (bank_layers - 1) + tile_bits * (plane_layers - 1),
        "unit bit": engine.units * (engine.pointer_bits + engine.run_header.size),
        "word bit": engine.units * engine.word_bits,
        "rotator bit": tile_bits * (exact_log2(engine.width) + 3),
        "sum bit": (engine.units * engine.slot_weights + 1) * engine.sum_bits,
        "sum register": engine.units * engine.slot_weights * engine.sum_bits * (engine.slots == 1),
    }


def _layers(depth: int, chip: Chip) -> int:
    """The block RAMs that a read must choose between. Narrow ones are deeper, but come only in powers of two."""
    least, most = _BLOCK_RAM_DEPTHS[chip.family]
    blocks = -(-depth // least)
    return blocks // min(blocks & -blocks, most // least)
