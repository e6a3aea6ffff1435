"""The engine: takes an image, computes its views, runs the clauses on them, and gives the class sums."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring

from ..capture import Stage, captured, give_results
from ..pipeline import delayed
from ..ports import Ports
from ..winner import Winner
from .clause_unit import ClauseUnit, vote_latency
from .dimensions import Dimensions
from .estimate import ROWS_IN_FLIGHT
from .intake import Intake
from .loader import Loader
from .readout import Readout
from .stages import later
from .store import Store
from .view_unit import ViewUnit


class EngineCore(wiring.Component):
    """With `spram`, the banks are the UP5K's single-port RAMs. The timing is the same."""

    def __init__(self, engine: Dimensions, ports: Ports, capture: Stage | None = None, spram: bool = False) -> None:
        self._engine, self.ports, self._capture, self._spram = engine, ports, capture, spram
        super().__init__(ports.signature)

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        m.submodules.loader = loader = Loader(engine)
        m.submodules.intake = intake = Intake(engine)
        m.submodules.store = store = Store(engine, self._spram)
        m.submodules.views = views = ViewUnit(engine)
        m.submodules.readout = readout = Readout(engine)
        m.submodules.winner = winner = Winner(engine.classes, engine.sum_bits, engine.unsure)
        wiring.connect(m, wiring.flipped(self.model), loader.model)
        room = give_results(m, self, winner.o, self._capture, engine.classes, ROWS_IN_FLIGHT)
        wiring.connect(m, captured(m, self.pixels, self._capture, enabled=room & loader.loaded), intake.pixels)
        wiring.connect(m, readout.o, winner.i)
        m.d.comb += [self.verdict.eq(loader.verdict), self.loaded.eq(loader.loaded), self.model_id.eq(loader.model_id)]

        write = Mux(loader.writing, loader.write.as_value(), intake.write.as_value())
        m.d.comb += store.write.eq(later(m, "write", write))
        m.d.comb += store.writing.eq(delayed(m, loader.writing | intake.writing, 1))
        m.d.comb += [store.row.eq(views.row), store.store_results.eq(views.store_results)]
        m.d.comb += [store.results.eq(views.results), views.values.eq(store.values), views.word.eq(store.words[0])]

        # The views' last chunks are stored while the units read their biases.
        voting, chunks, busy = Signal(), later(m, "chunks", views.chunks), []
        for index in range(engine.units):
            m.submodules[f"unit{index}"] = unit = ClauseUnit(engine)
            # Unit 0's words follow the level entries.
            entry = views.pointer if index == 0 else engine.program.scratch_words * engine.unit_banks
            pointer = Mux(views.fetching, views.pointer, unit.pointer) if index == 0 else unit.pointer
            m.d.comb += [unit.entry.eq(entry), store.pointers[index].eq(pointer), unit.word.eq(store.words[index])]
            m.d.comb += [unit.chunks.eq(chunks), unit.start.eq(views.done)]
            m.d.comb += [unit.slot.eq(readout.slot), readout.sums[index].eq(unit.sums)]
            busy.append(unit.busy)
        m.d.comb += store.fetching.eq(views.fetching | voting)

        # A packet and a run each wait for the other to end. Pixels and results wait where they are.
        running, usable = Signal(), loader.loaded & ~loader.pending
        start = intake.full & usable & ~running & ~readout.busy
        if engine.unsure:  # results keep the margin that their image ran with, whatever is loaded while they wait
            start &= ~winner.comparing
            with m.If(running):
                m.d.sync += winner.slack.eq(loader.slack)
        fetched = voting & ~Cat(busy).any()
        finished = delayed(m, fetched, vote_latency(engine) - 1)
        m.d.comb += [loader.open.eq(~running), intake.open.eq(usable), views.start.eq(delayed(m, start, 1))]
        m.d.comb += [readout.start.eq(finished), intake.release.eq(finished)]
        m.d.sync += [running.eq(start | running & ~finished), voting.eq(views.done | voting & ~fetched)]
        return m
