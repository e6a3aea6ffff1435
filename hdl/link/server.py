"""Answers requests, one after another, with a core."""

from itertools import pairwise

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..checksum import CHECKSUM_BYTES
from ..pipeline import registered
from ..ports import MODEL, RESULTS, Ports, Verdict
from .framing import RECEIVED, SENT
from .jobs import AnswerReader, ImageFeeder, ModelLoader, Recital
from .protocol import HEADER, Command, Status
from .steps import Steps, little_endian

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
        steps = Steps(m, "cold_boot" if engine else "idle")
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

    def _describe(self, m: Module, steps: Steps) -> None:
        m.submodules.recital = recital = Recital(self._description)
        m.d.comb += [recital.run.eq(steps["describe"]), recital.o.ready.eq(self.o.ready)]
        steps.offer("describe", recital.o.payload, recital.o.valid)
        with steps.at("describe"):
            steps.go("tail", recital.done)

    def _classify(self, m: Module, steps: Steps, readers: list[Value], starts: Value) -> Value:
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

    def _load(self, m: Module, steps: Steps, readers: list[Value], skipped: Signal) -> None:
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
