"""Clauses as gates on a window."""

from contextlib import ExitStack

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .clause_tree import Branch, Grove
from .pipeline import advance, concatenate, runs, transfer
from .window import WindowLayout

_WORD_BITS = 64  # simulators read a bit of a machine word several times faster than one of a long vector


class ClauseMatcher(wiring.Component):
    """Which clauses match the window that is on `words`: `matches[k]` is for tree k. It has no register."""

    def __init__(self, window_bits: int, grove: Grove) -> None:
        self._grove = grove
        words = {f"word{k}": In(len(run)) for k, run in enumerate(runs(range(window_bits), _WORD_BITS))}
        matches = {f"matches{k}": Out(len(members)) for k, members in enumerate(grove.members)}
        super().__init__(words | matches)
        self.words, self.matches = ([getattr(self, name) for name in ports] for ports in (words, matches))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Amaranth copies a slice in each of its passes, but not a signal. These leave no trace in Verilog.
        bits = {bit: Signal(name="") for bit in self._grove.bits}
        for bit, signal in bits.items():
            m.d.comb += signal.eq(self.words[bit // _WORD_BITS][bit % _WORD_BITS])
        for tree, matches in zip(self._grove.trees, self.matches, strict=True):
            _build(m, tree, bits, matches)
        return m


def _build(m: Module, branch: Branch, bits: dict[int, Value], matches: Signal) -> None:
    with ExitStack() as guarded:
        if branch.literals:
            guarded.enter_context(m.Switch(concatenate([bits[code >> 1] for code in branch.literals])))
            guarded.enter_context(m.Case("".join("10"[code & 1] for code in reversed(branch.literals))))
        for clause in branch.clauses:
            m.d.comb += matches[clause].eq(1)
        for inner in branch.branches:
            _build(m, inner, bits, matches)


class ClauseBank(wiring.Component):
    """Takes an image's windows and gives one beat, whose bit j says that clause j matched some window.

    The beat waits in a register of its own, so the next image can stream in while it is counted.
    """

    latency = 2
    """From an image's last window."""

    def __init__(self, layout: WindowLayout, grove: Grove) -> None:
        self._layout, self._grove = layout, grove
        clauses = sum(map(len, grove.members))
        super().__init__({"i": In(stream.Signature(layout.width)), "o": Out(stream.Signature(clauses))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        m.submodules.matcher = matcher = ClauseMatcher(self._layout.width, self._grove)
        for index, word in enumerate(matcher.words):
            # Without an operator between them, Amaranth would join the words into one port again.
            m.d.comb += word.eq(i.payload[index * _WORD_BITS :][: len(word)] | 0)
        fired = [Signal.like(matches, name=f"fired{k}", reset_less=True) for k, matches in enumerate(matcher.matches)]
        held, fresh, complete = Signal(len(o.payload), reset_less=True), Signal(init=1), Signal()
        free = advance(m, o)
        m.d.comb += [i.ready.eq(free | ~complete), o.payload.eq(held)]

        flags: dict[int, Value] = {}
        for members, word in zip(self._grove.members, fired, strict=True):
            flags.update(zip(members, word, strict=True))
        with m.If(free):
            m.d.sync += [o.valid.eq(complete), complete.eq(0)]
            with m.If(complete):
                m.d.sync += held.eq(concatenate([flags[clause] for clause in range(len(held))]))

        y, x, _ = self._layout.split(i.payload)
        with m.If(transfer(m, "take", i)):
            m.d.sync += [flag.eq(y[-1] & x[-1]) for flag in (fresh, complete)]
            for word, matches in zip(fired, matcher.matches, strict=True):
                m.d.sync += word.eq(Mux(fresh, 0, word) | matches)
        return m
