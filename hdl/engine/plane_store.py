"""Holds an image's planes, and reads a tile of them from any bit."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..pipeline import runs, wire
from .dimensions import Dimensions
from .plane_writer import chunk_layout
from .program import CHUNK
from .ram import blank_ram
from .stages import later, staged

_READ_CLOCKS = 2


def plane_depth(engine: Dimensions) -> int:
    return max(2, -(-engine.plane_chunks // engine.tile_chunks))


def tile_latency(engine: Dimensions) -> int:
    return _READ_CLOCKS + len(_rotation_stages(engine))


class PlaneStore(wiring.Component):
    """Chunks lie in turn in one memory for each chunk of a tile. A `tile` is the chunks from the one at `address`,
    rotated to start at that bit. The bits that wrap round are wrong, but they lie to the right of any box.
    """

    def __init__(self, engine: Dimensions) -> None:
        self._engine = engine
        address = exact_log2(engine.width) + (plane_depth(engine) - 1).bit_length()
        super().__init__({"chunks": In(chunk_layout(engine)), "address": In(address), "tile": Out(engine.width)})

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        chunks, memory_bits = later(m, "chunks", self.chunks), exact_log2(engine.tile_chunks)
        rotation, first_row = self.address[: exact_log2(engine.width)], self.address[exact_log2(engine.width) :]
        outputs = []
        for index in range(engine.tile_chunks):
            memory = blank_ram(CHUNK, plane_depth(engine))
            m.submodules[f"planes{index}"] = memory
            write, read = memory.write_port(), memory.read_port()
            m.d.comb += [write.addr.eq(chunks.address[memory_bits:]), write.data.eq(chunks.bits)]
            m.d.comb += write.en.eq(chunks.valid & (chunks.address[:memory_bits] == index))
            turn = rotation[exact_log2(CHUNK) :]
            row = first_row + (turn > index if index < (1 << len(turn)) - 1 else 0)
            # Where a read could meet a write, Yosys would add logic to settle which comes first.
            m.d.comb += [read.addr.eq(later(m, f"row{index}", row)), read.en.eq(~chunks.valid)]
            outputs.append(read.data)

        tile: Value = Cat(outputs)
        stages = _rotation_stages(engine)
        amounts = staged(m, "rotation", rotation, _READ_CLOCKS + len(stages) - 1)[_READ_CLOCKS:]
        for amount, bits in zip(amounts, stages, strict=True):
            for bit in bits:
                tile = wire(m, f"rotated{bit}", Mux(amount[bit], tile.rotate_right(1 << bit), tile))
            tile = later(m, f"tile{bits[0]}", tile)
        m.d.comb += self.tile.eq(tile)
        return m


def _rotation_stages(engine: Dimensions) -> list[Sequence[int]]:
    """The bits of the rotation that each stage does. The first has least time, because block RAMs are slow."""
    highest, *others = reversed(range(exact_log2(engine.width)))
    return [[highest], *runs(others, 2)]
