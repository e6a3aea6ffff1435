"""Answers requests, one after another, with a core."""

from itertools import pairwise

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc import Processor, catalog
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..pipeline import delayed, registered, transfer
from ..ports import MODEL, PACKET_BYTE, RESULTS, Ports, Verdict
from .protocol import (
    CHECKSUM_BYTES,
    CLASS_BYTES,
    ESCAPE,
    ESCAPED_BIT,
    FLAG,
    HEADER,
    IDLE,
    LENGTH_BITS,
    LENGTH_BYTES,
    RESERVED,
    Command,
    Status,
    whole_bytes,
)
from .steps import OneHotFsm, little_endian

# MERGED framing: Frames to bytes and back: flags, escapes and the CRC-32, as PPP has them (RFC 1662).
RECEIVED = data.StructLayout({"data": 8, "end": 1, "intact": 1})
"""A frame's byte, or its end. `intact` says that the frame's bytes before this beat end in their own checksum."""
SENT = data.StructLayout({"data": 8, "end": 1})


def _checksum(m: Module, restart: Value) -> Processor:
    crc = catalog.CRC32_ISO_HDLC(data_width=8).create()
    m.submodules.checksum = ResetInserter(restart)(crc)  # its own `start` would cost a LUT a bit
    return crc


class Deframer(wiring.Component):
    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(8)), "o": Out(stream.Signature(RECEIVED))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        held, escaped = Signal(RECEIVED, reset_less=True), Signal()
        m.d.comb += [i.ready.eq(~o.valid), o.payload.eq(held)]
        # The checksum moves on while a beat is first offered, so it is ready for the next.
        fresh = delayed(m, transfer(m, "take", i), 1) & o.valid
        crc = _checksum(m, fresh & held.end)
        m.d.comb += [crc.data.eq(held.data), crc.valid.eq(fresh)]
        with m.If(o.valid):
            m.d.sync += o.valid.eq(~o.ready)
        with m.Elif(i.valid):
            m.d.sync += [o.valid.eq(i.payload != ESCAPE), escaped.eq(i.payload == ESCAPE)]
            m.d.sync += [held.data.eq(i.payload ^ Mux(escaped, ESCAPED_BIT, 0)), held.end.eq(i.payload == FLAG)]
            m.d.sync += held.intact.eq(crc.match_detected)
        return m


class Framer(wiring.Component):
    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(SENT)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, steps = self.i, self.o, OneHotFsm(m, "idle")
        crc = _checksum(m, steps["idle"])
        held, sealed = Signal(8, reset_less=True), Signal(CHECKSUM_BYTES, reset_less=True)
        reserved = registered(m, held.matches(*RESERVED))
        # Fed its own lowest byte, which the checksum holds inverted, the register just moves down by a byte.
        m.d.comb += [crc.data.eq(held ^ sealed[0].replicate(8)), crc.valid.eq(steps["absorb"])]
        m.d.comb += i.ready.eq(steps["take"])
        with steps.at("idle"):
            m.d.sync += sealed.eq(0)
            steps.go("open", i.valid)
        steps.send("open", [FLAG], o.ready, then="take")
        with steps.at("take"):
            m.d.sync += held.eq(i.payload.data)
            steps.go("absorb", i.valid & ~i.payload.end)
            steps.go("seal", i.valid & i.payload.end)
        with steps.at("seal"):
            m.d.sync += [held.eq(crc.crc[:8]), sealed.eq(Cat(1, sealed))]
            steps.go("absorb")
        with steps.at("absorb"):
            steps.go("choose")
        with steps.at("choose"):
            steps.go("escape", reserved)
            steps.go("send", ~reserved)
        steps.send("escape", [ESCAPE], o.ready, then="send")
        steps.send("send", [held ^ Mux(reserved, ESCAPED_BIT, 0)], o.ready, then="sent")
        with steps.at("sent"):
            steps.go("take", ~sealed[0])
            steps.go("seal", sealed[0] & ~sealed[-1])
            steps.go("close", sealed[-1])
        steps.send("close", [FLAG], o.ready, then="idle")
        steps.finish(o)
        return m


# MERGED jobs: The parts of a request's work. Each starts when `run` is high, and then raises `done` for one clock.
_BYTES = stream.Signature(8)
_VERDICT_DELAY = 4  # clocks in which an engine's verdict may still be that of the packet before


class _Job(wiring.Component):
    def __init__(self, **members: wiring.Member) -> None:
        super().__init__({"run": In(1), "done": Out(1), **members})

    def _begin(self, m: Module, first: str) -> OneHotFsm:
        steps = OneHotFsm(m, "idle")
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


_END = Const(1 << SENT["end"].offset)


class Server(wiring.Component):
    """A request's body goes to the core as it arrives, so no image is stored, and the status comes last in the reply.

    The end of a frame stays at the head of `i` until the reply is over. Whatever reads past it gets padding, so the
    core is always given a whole image or packet, and stays in step.

    An engine's model comes from `flash` while `booting`: at the start, and after a load that leaves it with none.
    """

    def __init__(self, ports: Ports, description: bytes, model_id: int) -> None:
        self._ports, self._description, self._model_id = ports, description, model_id
        members = {"i": In(stream.Signature(RECEIVED)), "o": Out(stream.Signature(SENT)), "core": In(ports.signature)}
        if ports.loads_model:
            members |= {"booting": Out(1), "flash": In(stream.Signature(8))}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        engine, i, beat = self._ports.loads_model, self.i, self.i.payload
        steps = OneHotFsm(m, "cold_boot" if engine else "idle")
        loaded = registered(m, self.core.loaded) if engine else Const(1)
        asks = {each: Signal(name=f"asks_{each.name.lower()}", reset_less=True) for each in Command}
        skipped = Signal(CHECKSUM_BYTES + 1, reset_less=True)  # a one for each byte that no job took
        readers: list[Value] = [steps["tail"]]

        with steps.at("idle"):
            m.d.sync += [flag.eq(beat.data == command) for command, flag in asks.items()]
            m.d.sync += skipped.eq(0)
            steps.go("echo_0", i.valid & ~beat.end)
        echoes = [*(f"echo_{index}" for index in range(HEADER.size)), "choose"]
        for step, following in pairwise(echoes):
            steps.offer(step, beat.data, i.valid)
            with steps.at(step):
                steps.go(following, i.valid & self.o.ready)
        readers.append(Cat(steps[step] for step in echoes[:-1]).any() & self.o.ready)
        jobs = {"describe": asks[Command.DESCRIBE], "feed": asks[Command.CLASSIFY] & loaded}
        if engine:
            jobs["guard"] = asks[Command.LOAD]
        with steps.at("choose"):
            for step, wanted in jobs.items():
                steps.go(step, wanted)
            steps.go("tail", ~Cat(jobs.values()).any())

        self._describe(m, steps)
        answering = self._classify(m, steps, readers, steps["choose"] & jobs["feed"])
        if engine:
            self._load(m, steps, readers, skipped)
        with steps.at("tail"):
            with m.If(i.valid & ~beat.end):
                m.d.sync += skipped.eq(Cat(1, skipped))
            steps.go("drain", i.valid & beat.end)
        with steps.at("drain"):
            steps.go("status", ~answering)

        status = Signal(range(len(Status)), reset_less=True)
        with m.If(~beat.intact):
            m.d.sync += status.eq(Status.CORRUPT)
        with m.Elif(~asks[Command.DESCRIBE] & ~asks[Command.CLASSIFY] & ~(asks[Command.LOAD] & engine)):
            m.d.sync += status.eq(Status.UNKNOWN_COMMAND)
        with m.Elif(asks[Command.CLASSIFY] & ~loaded):
            m.d.sync += status.eq(Status.NO_MODEL)
        with m.Else():
            m.d.sync += status.eq(Mux(skipped[-2] & ~skipped[-1], Status.OK, Status.WRONG_LENGTH))
        verdict = Value.cast(self.core.verdict if engine else Verdict.NONE)
        steps.send("status", [status, verdict], self.o.ready, then="review" if engine else "state")
        model_id = self.core.model_id if engine else Const(self._model_id, 32)
        steps.send("state", [loaded, *little_endian(m, "id_bytes", model_id), _END], self.o.ready, then="idle")

        m.d.comb += i.ready.eq(Mux(beat.end, steps["idle"], Cat(readers).any()))
        steps.finish(self.o)
        return m

    def _describe(self, m: Module, steps: OneHotFsm) -> None:
        m.submodules.recital = recital = Recital(self._description)
        m.d.comb += [recital.run.eq(steps["describe"]), recital.o.ready.eq(self.o.ready)]
        steps.offer("describe", recital.o.payload, recital.o.valid)
        with steps.at("describe"):
            steps.go("tail", recital.done)

    def _classify(self, m: Module, steps: OneHotFsm, readers: list[Value], starts: Value) -> Value:
        """Gives a flag that is high until the answer is out."""
        m.submodules.feeder = feeder = ImageFeeder(self._ports)
        m.submodules.reader = reader = AnswerReader(self._ports)
        for each in self._ports.inputs:
            wiring.connect(m, getattr(feeder, each.name), getattr(wiring.flipped(self.core), each.name))
        wiring.connect(m, getattr(wiring.flipped(self.core), RESULTS), reader.i)
        m.d.comb += [feeder.run.eq(steps["feed"]), reader.run.eq(steps["answering"]), reader.o.ready.eq(self.o.ready)]
        m.d.comb += [feeder.i.payload.eq(self.i.payload.data), feeder.i.valid.eq(self.i.valid)]
        readers.append(feeder.i.ready)
        with steps.at("feed"):
            steps.go("tail", feeder.done)
        # Beside the other steps: with a cropped view, sums may come before the last pixel, and hold it up until read.
        m.d.sync += steps["answering"].eq(steps["answering"] & ~reader.done | starts)
        steps.offer("answering", reader.o.payload, reader.o.valid)
        return steps["answering"]

    def _load(self, m: Module, steps: OneHotFsm, readers: list[Value], skipped: Signal) -> None:
        m.submodules.loader = loader = ModelLoader()
        i, beat, booting, tried = self.i, self.i.payload, self.booting, Signal(reset_less=True)
        wiring.connect(m, loader.o, getattr(wiring.flipped(self.core), MODEL))
        m.d.comb += [loader.verdict.eq(self.core.verdict), loader.run.eq(steps["load"] | booting)]
        m.d.comb += [booting.eq(steps["cold_boot"] | steps["boot"]), self.flash.ready.eq(loader.i.ready)]
        m.d.comb += loader.i.payload.eq(Mux(steps["load"], beat.data, self.flash.payload))
        m.d.comb += loader.i.valid.eq(Mux(steps["load"], i.valid, self.flash.valid))
        readers += [steps["load"] & loader.i.ready, steps["guard"] & ~skipped[-2]]
        with m.If(steps["idle"]):
            m.d.sync += tried.eq(0)
        # The header has a checksum of its own, so that noise cannot start a load and so cost the engine its model.
        with steps.at("guard"):
            with m.If(i.valid & ~skipped[-2]):
                m.d.sync += skipped.eq(Cat(1, skipped))
            steps.go("judge", i.valid & skipped[-2])
        with steps.at("judge"):
            sound = beat.intact & ~beat.end
            m.d.sync += [tried.eq(sound), skipped.eq(Mux(sound, 0, -1))]
            steps.go("load", sound)
            steps.go("tail", ~sound)
        with steps.at("review"):
            steps.go("boot", tried & ~self.core.loaded)
            steps.go("state", ~tried | self.core.loaded)
        for step, following in (("load", "tail"), ("boot", "state"), ("cold_boot", "idle")):
            with steps.at(step):
                steps.go(following, loader.done)


# MERGED backlog: Keeps the bytes that arrive while the core is busy, as neither link can make its host wait.
class Backlog(wiring.Component):
    """A ring of `size` bytes, a power of two, that leaves out IDLE.

    It gives a byte only every third clock, and so needs no level and no bypass. It holds `size` - 1;
    one more loses them all, which their frames' checksums then show.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__({"i": In(stream.Signature(8, always_ready=True)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ring = ring = Memory(shape=8, depth=self._size, init=[])
        write, read = ring.write_port(), ring.read_port()
        head, tail, taken = Signal(range(self._size)), Signal(range(self._size)), Signal()
        m.d.comb += [write.addr.eq(tail), write.data.eq(registered(m, self.i.payload))]
        m.d.comb += write.en.eq(delayed(m, self.i.valid & (self.i.payload != IDLE), 1))
        # Never reading during a write spares the logic that would put the two in order.
        m.d.comb += [read.addr.eq(head), read.en.eq(delayed(m, head != tail, 1) & ~taken & ~write.en)]
        m.d.comb += self.o.payload.eq(registered(m, read.data))  # a block RAM may be slow to answer
        gone = self.o.valid & self.o.ready
        m.d.sync += [taken.eq(read.en | taken & ~gone), self.o.valid.eq(taken & ~gone)]
        with m.If(write.en):
            m.d.sync += tail.eq(tail + 1)
        with m.If(read.en):
            m.d.sync += head.eq(head + 1)
        return m
