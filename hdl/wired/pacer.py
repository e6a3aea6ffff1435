"""The wired core's input FIFO and flow control, which turn a stream into the clock enable of a datapath."""

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..circuit import Node, NodeKind
from ..pipeline import dual_port_ram, successor, transfer, wire
from .plan import FrontEnd


class Pacer(wiring.Component):
    """Within a frame, each tick needs a beat. An image that no other follows is flushed out by idle ticks.

    On a `tick`, `beat` holds that tick's beat and (`line`, `place`) count the tick after it. The tick that hands an
    image over is `asking` for the voter until it is `granted`. All outputs are registered, as `tick` has a large
    fan-out.
    """

    def __init__(self, front: FrontEnd) -> None:
        self._front, bits = front, front.source.payload_bits
        super().__init__(
            {
                "i": In(stream.Signature(bits)),
                "beat": Out(bits),
                "tick": Out(1),
                "line": Out(range(front.lines)),
                "place": Out(range(front.line_ticks)),
                "asking": Out(1),
                "granted": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        front, go, pop = self._front, Signal(), Signal()
        any_queued, enough_queued = self._queue(m, pop)

        # All of these are about the tick that `go` gives.
        starting, real, feeding, owing, at_handover = Signal(init=1), Signal(), Signal(), Signal(), Signal()
        m.d.comb += go.eq(Mux(starting, enough_queued | owing, Mux(feeding, any_queued, 1)) & ~self._held())
        m.d.comb += pop.eq(Mux(starting, enough_queued, feeding & any_queued & ~self._held()))
        m.d.sync += self.tick.eq(go)

        last_tick, last_beat = (self._at(m, tick - 1) for tick in (front.period, front.source.beats))
        before_handover = self._at(m, front.handover - 1)
        with m.If(go):
            m.d.sync += [starting.eq(last_tick), at_handover.eq(before_handover)]
            m.d.sync += [self.asking.eq(before_handover & owing), feeding.eq(pop & ~last_beat)]
            m.d.sync += self.place.eq(successor(self.place, front.line_ticks))
            with m.If(self.place == front.line_ticks - 1):
                m.d.sync += self.line.eq(successor(self.line, front.lines))
            with m.If(starting):
                m.d.sync += real.eq(enough_queued)
            with m.If(at_handover):
                m.d.sync += owing.eq(real)
                with m.If(~real):
                    m.d.sync += [starting.eq(1), self.line.eq(0), self.place.eq(0)]
        return m

    def source(self, node: Node) -> Value:
        """What a node with no operands reads."""
        if node.kind == NodeKind.INPUT:
            return self.beat[node.constants[0] : node.constants[0] + node.bits]
        if node.kind == NodeKind.COLUMNS:
            return _among(self.place, set(node.constants))
        time, *lines = node.constants
        later, place = divmod(time, self._front.line_ticks)
        on, before = (_among(self.line, {(y + later + k) % self._front.lines for y in lines}) for k in (0, 1))
        return Mux(_among(self.place, set(range(place))), before, on) if place else on

    def _held(self) -> Value:
        return self.asking & ~self.granted

    def _at(self, m: Module, tick: int) -> Value:
        line, place = divmod(tick, self._front.line_ticks)
        return wire(m, "", (self.line == line) & (self.place == place))

    def _queue(self, m: Module, pop: Value) -> tuple[Value, Value]:
        """Adds the FIFO. Returns whether it holds a beat, and whether a frame's prefill. Both rise a clock late."""
        depth, push = self._front.queue_depth, transfer(m, "push", self.i)
        write, read = dual_port_ram(m, "queue", len(self.beat), depth)
        head, tail, level = Signal(range(depth)), Signal(range(depth)), Signal(range(depth + 1))
        m.d.comb += [write.addr.eq(tail), write.data.eq(self.i.payload), write.en.eq(push)]
        m.d.comb += [read.addr.eq(head), self.beat.eq(read.data)]
        with m.If(push):
            m.d.sync += tail.eq(tail + 1)
        with m.If(pop):
            m.d.sync += head.eq(head + 1)
        with m.If(push != pop):
            m.d.sync += level.eq(level + Mux(push, 1, -1))

        full, any_queued, enough_queued = Signal(), Signal(), Signal()
        m.d.comb += self.i.ready.eq(~full)
        m.d.sync += full.eq(level >= depth - 1)
        for flag, beats in ((any_queued, 1), (enough_queued, self._front.prefill)):
            m.d.sync += flag.eq(Mux(pop, level > beats, level >= beats))
        return any_queued, enough_queued


def _among(counter: Value, numbers: set[int]) -> Value:
    if not numbers or not len(counter):
        return Const(bool(numbers), 1)
    return Const(sum(1 << number for number in numbers), 1 << len(counter)).bit_select(counter, 1)
