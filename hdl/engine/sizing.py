"""Proposes engines for a model."""

from collections.abc import Iterator

from amaranth.utils import ceil_log2
from msgspec.structs import replace

from clausewright import Composite
from clausewright.export.words import signed_width

from ..cost import ECP5_85F, Chip, Cost
from .dimensions import MAX_WEIGHTS_A_SLOT, capture_id, word_bits_for
from .estimate import capture_cost, estimate, fixed_block_rams
from .placement import voters_of
from .program import CHUNK, view_passes
from .runs import runs_for
from .shape import Engine
from .store import SPRAM_BITS, SPRAM_DEPTH
from .views import blank_views

_WIDTHS = (16, 32, 64, 128, 256)
_BANKS = (1, 2, 4, 8, 16)
_BLOCK_RAM_BITS = 16 * 1024  # of an ECP5's, as words of 16 or 32 bits
_MARGIN = 1.5
_SPARE_ROWS = 256
_LEAST_SUM_BITS, _MOST_SUM_BITS = 16, 63
_LEAST_LENGTH_BITS = 6


def engine_shapes(model: Composite, chip: Chip | None, reserved: Cost = Cost()) -> list[Engine]:  # noqa: B008
    """Engines that run `model`, the smallest first, with the memory that `chip` has left beside `reserved`.

    Where that is too little, an engine has what the model needs, and so costs more than the chip has.
    """
    narrowest = _narrowest(model)
    if chip:
        reserved += capture_cost(model, chip)
    engines = [
        each
        for width in sorted({max(width, narrowest.width) for width in _WIDTHS})
        for each in _arrangements(replace(narrowest, width=width), model, chip, reserved)
    ]
    return sorted(engines, key=lambda each: estimate(each, chip or ECP5_85F).luts)


def _narrowest(model: Composite) -> Engine:
    """Its numbers have room for those of another training."""
    views, voters = blank_views(model), voters_of(model)
    passes = view_passes(views, model.image_shape)
    word_bits = word_bits_for(passes)
    # Compression sets the width of weights. Training does not.
    quantised = all(each.owners is None and each.multiplier == 1 for each in model.specialists)
    weight_bits = max(each.weight_bits for each in voters) + (0 if quantised else 2)
    if weight_bits <= word_bits:
        weight_bits = word_bits // min(word_bits // weight_bits, MAX_WEIGHTS_A_SLOT, model.classes)
    else:
        weight_bits = min(weight_bits + -weight_bits % word_bits, 64)
    longest = max(int(each.lengths.max(initial=0)) for each in voters)
    return Engine(
        model.image_shape,
        model.classes,
        views,
        width=CHUNK * passes.widest_row,
        lanes=1,
        units=1,
        banks=1,
        depth=0,
        weight_bits=weight_bits,
        sum_bits=min(max(signed_width(model.sum_bounds) + 1, _LEAST_SUM_BITS), _MOST_SUM_BITS),
        length_bits=max(ceil_log2(4 * longest), _LEAST_LENGTH_BITS),
        capture=capture_id(model.capture),
        unsure=bool(model.margin),
    )


def _arrangements(engine: Engine, model: Composite, chip: Chip | None, reserved: Cost) -> Iterator[Engine]:
    most_lanes = engine.passes.most_lanes
    if chip and chip.cells.bulk_rams:
        layers = max(1, (chip.cells.bulk_rams - reserved.bulk_rams) * SPRAM_BITS // engine.word_bits)
        for lanes in (each for each in _BANKS if each <= min(most_lanes, layers)):
            # Each bank sets aside room for maps, so there are no more banks than lanes.
            shape = replace(engine, lanes=lanes, banks=lanes)
            yield replace(shape, depth=max(layers // lanes * SPRAM_DEPTH, _least_depth(shape, model)))
        return
    for banks in _BANKS:
        lanes, units = min(banks, most_lanes), max(1, banks // 2)
        shape = replace(engine, lanes=lanes, units=units, banks=max(lanes, units))
        if shape.banks < banks and units == 1:
            continue
        if chip is None:
            depth = _round_depths(_least_depth(shape, model, _MARGIN) + _SPARE_ROWS, _SPARE_ROWS)[-1]
        else:
            block = _BLOCK_RAM_BITS // shape.word_bits
            room = (chip.cells.block_rams - reserved.block_rams - fixed_block_rams(shape, chip)) // shape.banks * block
            least = _least_depth(shape, model)
            depth = max([least + -least % block, *(each for each in _round_depths(room, block) if each <= room)])
        yield replace(shape, depth=depth)


def _least_depth(engine: Engine, model: Composite, margin: float = 1) -> int:
    return engine.program.scratch_words + int(margin * runs_for(model, engine).rows)


def _round_depths(until: int, block: int) -> list[int]:
    """Up to the first that reaches `until`. At 2 or 3 times a power of two, block RAMs need few multiplexers."""
    depths = [block, 2 * block, 3 * block]
    while depths[-1] < until:
        depths.append(2 * depths[-2])
    return depths
