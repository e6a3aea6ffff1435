"""The parts of a request's work. Each starts when `run` is high, and then raises `done` for one clock."""

from itertools import pairwise

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..pipeline import registered
from ..ports import PACKET_BYTE, Ports, Verdict
from .protocol import CLASS_BYTES, LENGTH_BITS, LENGTH_BYTES, whole_bytes
from .steps import Steps, little_endian

_BYTES = stream.Signature(8)
_VERDICT_DELAY = 4  # clocks in which an engine's verdict may still be that of the packet before


class _Job(wiring.Component):
    def __init__(self, **members: wiring.Member) -> None:
        super().__init__({"run": In(1), "done": Out(1), **members})

    def _begin(self, m: Module, first: str) -> Steps:
        steps = Steps(m, "idle")
        with steps.at("idle"):
            steps.go(first, self.run)
        with steps.at("finished"):
            steps.go("idle")
        m.d.comb += self.done.eq(steps["finished"])
        return steps


class Recital(_Job):
    """Gives a fixed text."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        super().__init__(o=Out(_BYTES))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.text = text = Memory(shape=8, depth=len(self._text), init=self._text, attrs={"rom_style": "block"})
        read, steps = text.read_port(), self._begin(m, "fetch")
        place, last = Signal(range(len(self._text)), reset_less=True), Signal(reset_less=True)
        m.d.comb += [read.addr.eq(place), read.en.eq(steps["fetch"])]
        with m.If(steps["idle"]):
            m.d.sync += place.eq(0)
        with steps.at("fetch"):
            m.d.sync += [place.eq(place + 1), last.eq(place == len(self._text) - 1)]
            steps.go("fetched")
        with steps.at("fetched"):
            steps.go("give")
        steps.send("give", [registered(m, read.data)], self.o.ready, then="given")
        with steps.at("given"):
            steps.go("fetch", ~last)
            steps.go("finished", last)
        steps.finish(self.o)
        return m


class ImageFeeder(_Job):
    """Gathers bytes into the beats of one image, for each of a core's inputs in turn."""

    def __init__(self, ports: Ports) -> None:
        self._inputs = ports.inputs
        super().__init__(i=In(_BYTES), **{e.name: Out(stream.Signature(e.payload_bits)) for e in ports.inputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sizes = [whole_bytes(each.payload_bits) for each in self._inputs]
        gathered = Signal(8 * max(sizes), reset_less=True)
        count = Signal(range(max(sizes)), reset_less=True)
        beat = Signal(range(max(each.beats for each in self._inputs)), reset_less=True)
        starts = [*(f"start_{each.name}" for each in self._inputs), "finished"]
        steps = self._begin(m, starts[0])
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [gathered.eq(Cat(gathered[8:], self.i.payload)), count.eq(count + 1)]
        for each, size, start, following in zip(self._inputs, sizes, starts, starts[1:], strict=False):
            gather, offer, passed = (f"{step}_{each.name}" for step in ("gather", "offer", "passed"))
            o, last = getattr(self, each.name), registered(m, beat == each.beats - 1)
            m.d.comb += [o.payload.eq(gathered[-8 * size :]), o.valid.eq(steps[offer])]
            with steps.at(start):
                m.d.sync += [count.eq(0), beat.eq(0)]
                steps.go(gather)
            with steps.at(gather):
                m.d.comb += self.i.ready.eq(1)
                steps.go(offer, self.i.valid & (count == size - 1))
            with steps.at(offer):
                steps.go(passed, o.ready)
            with steps.at(passed):
                m.d.sync += [count.eq(0), beat.eq(beat + 1)]
                steps.go(gather, ~last)
                steps.go(following, last)
        steps.finish()
        return m


class AnswerReader(_Job):
    """Gives one image's class sums, and then its class. It reads each result in place, and takes it afterwards."""

    def __init__(self, ports: Ports) -> None:
        super().__init__(i=In(stream.Signature(ports.result)), o=Out(_BYTES))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        steps, result, last = self._begin(m, "wait"), self.i.payload, Signal(reset_less=True)
        with steps.at("wait"):
            steps.go("sum", self.i.valid)
        steps.send("sum", little_endian(m, "sum_bytes", result.sum), self.o.ready, then="summed")
        with steps.at("summed"):
            m.d.sync += last.eq(result.last)
            steps.go("take", ~result.last)
            steps.go("best", result.last)
        steps.send("best", little_endian(m, "best_bytes", result.best, CLASS_BYTES), self.o.ready, then="take")
        with steps.at("take"):
            m.d.comb += self.i.ready.eq(1)  # straight from a register, as it may stall the whole core
            steps.go("wait", ~last)
            steps.go("finished", last)
        steps.finish(self.o)
        return m


class ModelLoader(_Job):
    """Passes the packet of a `model_record` to an engine, and waits for the verdict."""

    def __init__(self) -> None:
        super().__init__(i=In(_BYTES), o=Out(stream.Signature(PACKET_BYTE)), verdict=In(Verdict))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lengths = [*(f"length_{index}" for index in range(LENGTH_BYTES)), "check"]
        pauses = [*(f"pause_{index}" for index in range(_VERDICT_DELAY)), "judged"]
        steps, held = self._begin(m, lengths[0]), Signal(PACKET_BYTE, reset_less=True)
        length = Signal(8 * LENGTH_BYTES, reset_less=True)
        left, too_long = length[:LENGTH_BITS], length[LENGTH_BITS:].any()
        m.d.comb += [self.o.payload.eq(held), self.o.valid.eq(steps["offer"])]
        for step, following in pairwise(lengths):
            with steps.at(step):
                m.d.comb += self.i.ready.eq(1)
                steps.go(following, self.i.valid)
        with m.If(Cat(steps[step] for step in lengths[:-1]).any() & self.i.valid):
            m.d.sync += length.eq(Cat(length[8:], self.i.payload))
        with steps.at("check"):
            steps.go("finished", too_long)  # as in an erased flash
            steps.go("fetch", ~too_long)
        with steps.at("fetch"):
            m.d.comb += self.i.ready.eq(1)
            m.d.sync += [held.data.eq(self.i.payload), held.last.eq(left[1:] == 0)]
            steps.go("offer", self.i.valid)
        with steps.at("offer"):
            steps.go("passed", self.o.ready)
        with steps.at("passed"):
            m.d.sync += left.eq(left - 1)
            steps.go("fetch", ~held.last)
            steps.go(pauses[0], held.last)
        for step, following in pairwise(pauses):
            with steps.at(step):
                steps.go(following)
        with steps.at("judged"):
            steps.go("finished", self.verdict != Verdict.PENDING)
        steps.finish()
        return m
