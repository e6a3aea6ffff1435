"""Steps through one unit's words: run after run, clause after clause, tile after tile, literal after literal."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import register
from .dimensions import Dimensions
from .stages import gathered, later
from .store import WORD_LATENCY


def step_layout(engine: Dimensions) -> data.StructLayout:
    """What the word that is being fetched is for."""
    return data.StructLayout(
        {
            "literal": 1,
            "tile_ends": 1,
            "last_tile": 1,
            "slot_ends": 1,  # it completes the weights of `slot`
            "clause_ends": 1,
            "bias": 1,
            "slot": range(engine.slots),
        }
    )


class ClauseSequencer(wiring.Component):
    """A run `begins` on the clock before its first step. Its `header` stays for at least seven clocks more."""

    def __init__(self, engine: Dimensions) -> None:
        self._engine = engine
        super().__init__(
            {
                "start": In(1),
                "entry": In(engine.pointer_bits),
                "busy": Out(1),
                "pointer": Out(engine.pointer_bits),
                "word": In(engine.word_bits),
                "begins": Out(1),
                "header": Out(engine.run_header),
                "step": Out(step_layout(engine)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine, header, step = Module(), self._engine, self.header, self.step
        header_words, fetching = engine.words_for(engine.run_header.size), Signal()
        arriving = later(m, "arriving", fetching, WORD_LATENCY)
        m.d.comb += header.eq(gathered(m, "header_words", self.word, arriving, header_words))

        # Each counts down, and its flag is high while it is at 0.
        left = {name: register(header[name].shape(), f"{name}_left") for name in ("clauses", "tiles", "literals")}
        last = {name: register(1, f"last_of_{name}") for name in left}

        def count(name: str, *, again: bool) -> None:
            value = header[name] if again else left[name]
            m.d.sync += [left[name].eq(value if again else value - 1), last[name].eq(value == (0 if again else 1))]

        def cycle(name: str) -> None:
            with m.If(last[name]):
                count(name, again=True)
            with m.Else():
                count(name, again=False)

        pointer, clause = register(engine.pointer_bits, "place"), register(engine.pointer_bits, "clause")
        slot, part = register(range(engine.slots), "slot"), Signal(range(engine.slot_words))
        clock = Signal(range(header_words + WORD_LATENCY))
        m.d.comb += [self.pointer.eq(pointer), step.slot.eq(slot), step.bias.eq(header.bias)]
        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.sync += pointer.eq(self.entry)
                with m.If(self.start):
                    m.next = "header"
            with m.State("header"):
                m.d.comb += fetching.eq(1)
                m.d.sync += [pointer.eq(pointer + 1), clock.eq(clock + 1)]
                with m.If(clock == header_words - 1):
                    m.next = "wait"
            with m.State("wait"):
                m.d.sync += clock.eq(clock + 1)
                with m.If(clock == header_words + WORD_LATENCY - 1):
                    m.next = "begin"
            with m.State("begin"):
                m.next = "literals"
                m.d.comb += self.begins.eq(1)
                m.d.sync += [clause.eq(pointer), clock.eq(0)]
                for name in left:
                    count(name, again=True)
            with m.State("literals"):
                m.d.comb += [step.literal.eq(1), step.tile_ends.eq(last["literals"]), step.last_tile.eq(last["tiles"])]
                m.d.sync += pointer.eq(Mux(last["literals"] & ~last["tiles"], clause, pointer + 1))
                m.d.sync += slot.eq(header.slot)
                cycle("literals")
                with m.If(last["literals"]):
                    cycle("tiles")
                    with m.If(last["tiles"]):
                        m.next = "weights"
            with m.State("weights"):
                m.d.comb += step.slot_ends.eq(part == engine.slot_words - 1)
                m.d.comb += step.clause_ends.eq(step.slot_ends & (~header.shared | (slot == engine.slots - 1)))
                m.d.sync += [pointer.eq(pointer + 1), clause.eq(pointer + 1), part.eq(part + 1)]
                with m.If(step.slot_ends):
                    m.d.sync += [part.eq(0), slot.eq(slot + 1)]
                with m.If(step.clause_ends):
                    count("clauses", again=False)
                    with m.If(~last["clauses"]):
                        m.next = "literals"
                    with m.Elif(header["last"]):
                        m.next = "idle"
                    with m.Else():
                        m.next = "header"
        m.d.comb += self.busy.eq(~fsm.ongoing("idle"))
        return m
