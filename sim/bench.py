"""The test bench, as hardware: every simulator runs this same stimulus, and Python wakes once a page.

It feeds the core an image and a half of wrong pixels, resets it for one clock, and then feeds the real
images through spells of idle gaps, back-pressure and full rate. `Host` turns its pages.
"""

from amaranth import Cat, ClockDomain, ClockSignal, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from clausewright.hdl import Ports
from clausewright.hdl.design import MODULE
from clausewright.hdl.pipeline import wire
from clausewright.hdl.ports import RESULTS, InputStream

from .paging import Paging

HEARTBEAT_CYCLES = 1024

# A spell lasts a little longer than an image, so that its edges fall all over the images.
_SPELLS = 32
_GAPPY_SPELLS = (0, 1, 9)
_HALTING_SPELLS = (0, 1, 2, 7, 8)
_BLOCKED_SPELLS = (3, 4, 5, 6)  # long enough for the stall to reach the inputs
_NOISE_TAPS = 0x80200003  # of a maximal 32-bit LFSR


class VerilogCore(wiring.Component):
    """Stands for the module in an exported Verilog file."""

    def __init__(self, ports: Ports) -> None:
        self.ports = ports
        super().__init__(ports.signature)

    def elaborate(self, platform: object) -> Instance:
        pins = [
            ("i" if member.flow == In else "o", "__".join(path), Value.cast(value))
            for path, member, value in self.signature.flatten(self)
        ]
        return Instance(MODULE, ("i", "clk", ClockSignal()), ("i", "rst", ResetSignal()), *pins)


class Bench(wiring.Component):
    """Puts `images` images through `core`, a `WiredCore` or a `VerilogCore`.

    For each input stream S, the host must hold page number `S_wanted` on `S_page`. `collected` holds the
    latest of the `received` results, the newest in the highest bits. `wake` changes when the host is needed.
    """

    def __init__(self, core: wiring.Component, images: int) -> None:
        self._core, self._images = core, images
        self._ports: Ports = core.ports
        self._expected = images * self._ports.classes
        self._results = Paging.of_results(self._ports)
        members = {
            "clk": In(1),
            "collected": Out(self._results.bits),
            "received": Out(range(2 * self._expected + self._results.beats + 1)),
            "unknown": Out(1),
            "unsteady": Out(1),
            "finished": Out(1),
            "wake": Out(5 + 2 * len(self._ports.inputs)),
        }
        for each in self._ports.inputs:
            members[f"{each.name}_page"] = In(Paging.of_input(each).bits)
            members[f"{each.name}_wanted"] = Out(range(images * each.beats + 1))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        domain.clk = self.clk
        m.submodules.core = self._core
        inputs, results = self._ports.inputs, getattr(self._core, RESULTS)

        rehearsal = 2 + max(each.beats for each in inputs) * 3 // 2
        cycle, reset, running = (
            _register("cycle", range(max(rehearsal + 2, 2 * HEARTBEAT_CYCLES))),
            _register("reset", 1, 1),
            _register("running", 1),
        )
        m.d.sync += [cycle.eq(cycle + 1), reset.eq(~running & (cycle == rehearsal))]
        m.d.sync += running.eq(running | (cycle == rehearsal + 1))
        m.d.comb += domain.rst.eq(reset)

        spell, noise = self._spell(m, running), _register("noise", 32, 0x9E3779B9)
        m.d.sync += noise.eq(noise[1:] ^ Mux(noise[0], _NOISE_TAPS, 0))
        gappy = wire(m, "gappy", running & spell.matches(*_GAPPY_SPELLS))
        for index, each in enumerate(inputs):
            self._feed(m, each, reset, running, gappy & noise[(7 + 5 * index) % 32])
        halting = spell.matches(*_BLOCKED_SPELLS) | spell.matches(*_HALTING_SPELLS) & noise[0]
        ready = _register("ready", 1)
        m.d.sync += ready.eq(running & ~halting)
        m.d.comb += results.ready.eq(ready)

        self._collect(m)
        self._watch(m, running)
        heartbeat = cycle[exact_log2(HEARTBEAT_CYCLES)]
        turned = self.received[exact_log2(self._results.beats)]
        # A page number rises by one or, at the reset, may fall to 0.
        pages = [Cat(wanted[0], wanted.any()) for wanted in (getattr(self, f"{e.name}_wanted") for e in inputs)]
        m.d.comb += self.wake.eq(Cat(self.finished, self.unknown, self.unsteady, heartbeat, turned, pages))
        return m

    def _spell(self, m: Module, running: Value) -> Signal:
        length = self._ports.cycles_per_image * 9 // 8 + 3
        spell, age = _register("spell", range(_SPELLS)), _register("age", range(length))
        with m.If(age == length - 1):
            m.d.sync += [age.eq(0), spell.eq(spell + 1)]
        with m.Elif(running):
            m.d.sync += age.eq(age + 1)
        return spell

    def _feed(self, m: Module, source: InputStream, reset: Value, running: Value, idle: Value) -> None:
        stream, paging = getattr(self._core, source.name), Paging.of_input(source)
        beats, slot_bits = self._images * source.beats, exact_log2(paging.beats)
        loaded = _register(f"{source.name}_loaded", range(max(beats, paging.beats) + 1))
        valid, payload = _register(f"{source.name}_valid", 1), _register(source.name, source.payload_bits)
        page = getattr(self, f"{source.name}_page")
        beat = wire(m, f"{source.name}_beat", page.word_select(loaded[:slot_bits], paging.slot_bits))
        offer = wire(m, f"{source.name}_offer", ~idle & ((loaded < beats) | ~running))
        m.d.comb += [stream.valid.eq(valid), stream.payload.eq(payload)]
        m.d.comb += getattr(self, f"{source.name}_wanted").eq(loaded[slot_bits:])
        with m.If(reset):
            m.d.sync += [valid.eq(0), loaded.eq(0)]
        with m.Elif(stream.ready | ~valid):
            # In a gap and before the reset the payload is wrong, so a core that takes it is caught.
            m.d.sync += [
                valid.eq(offer),
                loaded.eq(loaded + offer),
                payload.eq(Mux(offer & running, beat, ~beat)),
            ]

    def _collect(self, m: Module) -> None:
        results = getattr(self._core, RESULTS)
        received, collected = _register("count", len(self.received)), _register("latest", len(self.collected))
        with m.If(results.valid & results.ready):
            m.d.sync += received.eq(received + 1)
            m.d.sync += collected.eq(Cat(collected[self._results.slot_bits :], results.payload))
        m.d.comb += [self.received.eq(received), self.collected.eq(collected)]

    def _watch(self, m: Module, running: Value) -> None:
        """Ends the run once nothing has moved for long, or there is a result too many, and notes faults."""
        results = getattr(self._core, RESULTS)
        inputs = [getattr(self._core, each.name) for each in self._ports.inputs]
        patience = self._ports.latency + self._ports.cycles_per_image + 64
        quiet = _register("quiet", range(patience + 1))
        with m.If(Cat(stream.valid & stream.ready for stream in (*inputs, results)).any()):
            m.d.sync += quiet.eq(0)
        with m.Elif(results.ready):
            m.d.sync += quiet.eq(quiet + 1)

        outputs = wire(m, "outputs", Cat(results.valid, Mux(results.valid, results.payload.as_value(), 0)))
        parity = wire(m, "parity", Cat(outputs, *(stream.ready for stream in inputs)).xor())
        finished, unknown, unsteady, waiting = (_register(name, 1) for name in ("over", "poison", "changed", "waiting"))
        offered = _register("offered", len(outputs))
        with m.If(running):
            # x ^ x is 0 unless x is X or Z, which then stays in the register.
            m.d.sync += unknown.eq(unknown | parity ^ parity)
            m.d.sync += [waiting.eq(results.valid & ~results.ready), offered.eq(outputs)]
            m.d.sync += unsteady.eq(unsteady | waiting & (outputs != offered))
            m.d.sync += finished.eq(finished | (quiet == patience) | (self.received > self._expected))
        m.d.comb += [self.finished.eq(finished), self.unknown.eq(unknown), self.unsteady.eq(unsteady)]


def _register(name: str, shape: ShapeLike, init: int = 0) -> Signal:
    """The reset is the core's alone, so the bench's registers ignore it."""
    return Signal(shape, name=name, init=init, reset_less=True)
