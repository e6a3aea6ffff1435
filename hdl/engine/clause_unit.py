"""Tests its share of the clauses on the planes, and adds up the weights of those that fire."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..pipeline import register
from .clause_sequencer import ClauseSequencer
from .dimensions import Dimensions
from .plane_store import PlaneStore, tile_latency
from .plane_writer import chunk_layout
from .program import CHUNK
from .stages import gathered, later, staged
from .store import WORD_LATENCY
from .tally import SUM_LATENCY, Tally, slot_sums

_BOX_CLOCKS = 7  # from a run's beginning: its header is still there, and the run before has been masked


def vote_latency(engine: Dimensions) -> int:
    """Clocks from fetching a slot's weights to adding them."""
    return WORD_LATENCY + 1 + tile_latency(engine) + 2


class ClauseUnit(wiring.Component):
    """Once it has finished, it gives the `sums` of any `slot`."""

    def __init__(self, engine: Dimensions) -> None:
        self._engine = engine
        super().__init__(
            {
                "chunks": In(chunk_layout(engine)),
                "start": In(1),
                "entry": In(engine.pointer_bits),
                "busy": Out(1),
                "pointer": Out(engine.pointer_bits),
                "word": In(engine.word_bits),
                "slot": In(range(engine.slots)),
                "sums": Out(slot_sums(engine)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        m.submodules.sequencer = sequencer = ClauseSequencer(engine)
        m.d.comb += [sequencer.start.eq(self.start), sequencer.entry.eq(self.entry), sequencer.word.eq(self.word)]
        m.d.comb += [self.busy.eq(sequencer.busy), self.pointer.eq(sequencer.pointer)]
        voting = vote_latency(engine)
        steps = staged(m, "step", sequencer.step, voting)
        words = staged(m, "word", self.word, voting - 1 - WORD_LATENCY)

        m.submodules.planes = planes = PlaneStore(engine)
        step, tile_chunk = steps[WORD_LATENCY], register(range(engine.plane_chunks), "tile_chunk")
        with m.If(~step.literal):
            m.d.sync += tile_chunk.eq(sequencer.header.page)
        with m.Elif(step.tile_ends):
            m.d.sync += tile_chunk.eq(tile_chunk + engine.tile_chunks)
        address = later(m, "address", self.word[1:] + (tile_chunk << exact_log2(CHUNK)))
        m.d.comb += [planes.address.eq(address), planes.chunks.eq(self.chunks)]

        # A bit stays set while all of the literals so far hold at its patch.
        patches, negated = register(engine.width, "patches"), words[-2][0]
        fresh = later(m, "fresh", ~steps[voting - 2].literal | steps[voting - 2].tile_ends)
        holds = planes.tile ^ negated.replicate(engine.width)
        m.d.sync += patches.eq(Mux(fresh, holds, patches & holds))

        hits, fired = self._in_box(m, sequencer, patches, steps[voting - 1]), register(1, "fired")
        with m.If(steps[voting].clause_ends):
            m.d.sync += fired.eq(0)
        with m.Elif(steps[voting].tile_ends):
            m.d.sync += fired.eq(fired | hits.any() | steps[voting].bias)

        m.submodules.tally = tally = Tally(engine)
        step = steps[voting - SUM_LATENCY]
        m.d.comb += [tally.slot.eq(Mux(step.slot_ends, step.slot, self.slot)), self.sums.eq(tally.sums)]
        m.d.comb += [tally.shift.eq(step.slot_ends & step.bias), tally.add.eq(steps[voting].slot_ends & fired)]
        m.d.comb += tally.weights.eq(gathered(m, "weights", words[-1], 1, engine.slot_words))
        return m

    def _in_box(self, m: Module, sequencer: ClauseSequencer, patches: Value, step: Any) -> Value:
        """For each chunk, a clock later, whether it has a patch inside the box."""
        header, chunks, bits = sequencer.header, self._engine.tile_chunks, exact_log2(CHUNK)
        whole, edge, tail = (register(chunks, name) for name in ("whole_chunks", "edge_chunks", "tail_chunks"))
        edge_columns = register(CHUNK, "edge_columns")
        with m.If(later(m, "box_changes", sequencer.begins, _BOX_CLOCKS)):
            places = [Const(index) & header.row_chunks for index in range(chunks)]
            m.d.sync += [
                whole.eq(Cat(place < header.columns[bits:] for place in places)),
                edge.eq(Cat(place == header.columns[bits:] for place in places)),
                tail.eq(Cat(_at_least(header.tail_chunks, index) for index in range(chunks))),
                edge_columns.eq(Cat(_at_least(header.columns[:bits], column) for column in range(CHUNK))),
            ]
        hits = []
        for index in range(chunks):
            chunk = patches.word_select(index, CHUNK)
            in_columns = whole[index] & chunk.any() | edge[index] & (chunk & edge_columns).any()
            hits.append(in_columns & (tail[index] | ~step.last_tile))
        return later(m, "hits", Cat(hits))


def _at_least(value: Value, least: int) -> Value:
    """For a few bits, a table is smaller than a carry chain."""
    return value.matches(*range(least, 1 << len(value)))
