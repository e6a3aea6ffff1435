"""The banks of single-port memory that the lanes and the clause units use in turn."""

from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ..pipeline import register, runs
from .dimensions import Dimensions
from .ram import blank_ram
from .stages import later, selected

BANK_LATENCY = 3
WORD_LATENCY = BANK_LATENCY + 1
SPRAM_BITS, SPRAM_DEPTH = 16, 16384


def write_layout(engine: Dimensions) -> data.StructLayout:
    """Puts one word into the `banks` whose bits are set."""
    return data.StructLayout({"banks": engine.banks, "row": range(engine.depth), "word": engine.word_bits})


class Store(wiring.Component):
    """A `write` comes first. Otherwise, while `fetching`, each unit gets the word at its pointer, counted along
    the rows of its own banks; and while not, every lane reads or writes its bank at `row`.
    """

    def __init__(self, engine: Dimensions, spram: bool) -> None:
        self._engine, self._spram = engine, spram
        lane_words = data.ArrayLayout(engine.word_bits, engine.lanes)
        super().__init__(
            {
                "write": In(write_layout(engine)),
                "writing": In(1),
                "fetching": In(1),
                "pointers": In(engine.pointer_bits).array(engine.units),
                "words": Out(engine.word_bits).array(engine.units),
                "row": In(range(engine.depth)),
                "store_results": In(1),
                "results": In(lane_words),
                "values": Out(lane_words),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine, write = Module(), self._engine, self.write
        bank_bits = exact_log2(engine.unit_banks)
        for unit, banks in enumerate(runs(range(engine.banks), engine.unit_banks)):
            pointer, outputs = self.pointers[unit], []
            row = later(
                m, f"row{unit}", Mux(self.writing, write.row, Mux(self.fetching, pointer[bank_bits:], self.row))
            )
            for bank in banks:
                word, enable = write.word, self.writing & write.banks[bank]
                if bank < engine.lanes:
                    word, enable = Mux(self.writing, word, self.results[bank]), enable | self.store_results
                ports = row, later(m, f"in{bank}", word), later(m, f"write{bank}", enable)
                read = (self._sprams if self._spram else self._memory)(m, f"bank{bank}", *ports)
                outputs.append(later(m, f"out{bank}", read))
                if bank < engine.lanes:
                    m.d.comb += self.values[bank].eq(outputs[-1])
            fetched = register(engine.word_bits, f"word{unit}")
            selected(m, later(m, f"bank_of{unit}", pointer[:bank_bits], BANK_LATENCY), outputs, fetched)
            m.d.comb += self.words[unit].eq(fetched)
        return m

    def _memory(self, m: Module, name: str, row: Value, word: Value, enable: Value) -> Value:
        memory = blank_ram(len(word), self._engine.depth)
        m.submodules[name] = memory
        write, read = memory.write_port(), memory.read_port()
        m.d.comb += [write.addr.eq(row), write.data.eq(word), write.en.eq(enable)]
        m.d.comb += [read.addr.eq(row), read.en.eq(~enable)]
        return read.data

    def _sprams(self, m: Module, name: str, row: Value, word: Value, enable: Value) -> Value:
        """Yosys would not infer them from a memory that has initial contents, as each of Amaranth's has."""
        address_bits = ceil_log2(SPRAM_DEPTH)
        layers = [Signal.like(word, name=f"{name}_{layer}") for layer in range(-(-self._engine.depth // SPRAM_DEPTH))]
        for layer, output in enumerate(layers):
            for low in range(0, len(word), SPRAM_BITS):
                m.submodules[f"{name}_{layer}_{low}"] = Instance(
                    "SB_SPRAM256KA",
                    i_CLOCK=ClockSignal(),
                    i_ADDRESS=Cat(row, Const(0, address_bits))[:address_bits],
                    i_DATAIN=word[low : low + SPRAM_BITS],
                    i_MASKWREN=Const(0b1111, 4),
                    i_WREN=enable & (row[address_bits:] == layer),
                    i_CHIPSELECT=Const(1),
                    i_STANDBY=Const(0),
                    i_SLEEP=Const(0),
                    i_POWEROFF=Const(1),  # active low
                    o_DATAOUT=output[low : low + SPRAM_BITS],
                )
        return Cat(layers).word_select(later(m, f"{name}_layer", row[address_bits:]), len(word))
