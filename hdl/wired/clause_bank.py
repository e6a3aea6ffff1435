"""Clauses as gates on a window."""

from collections.abc import Sequence
from contextlib import ExitStack

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..pipeline import concatenate, runs
from .clause_tree import Branch, Grove
from .datapath import WORD_BITS
from .pacer import Pacer


class ClauseMatcher(wiring.Component):
    """Which clauses match the window that is on `words`: `matches[k]` is for tree k. It has no register."""

    def __init__(self, window_bits: int, grove: Grove) -> None:
        self._grove = grove
        words = {f"word{k}": In(len(run)) for k, run in enumerate(runs(range(window_bits), WORD_BITS))}
        matches = {f"matches{k}": Out(len(members)) for k, members in enumerate(grove.members)}
        super().__init__(words | matches)
        self.words, self.matches = ([getattr(self, name) for name in ports] for ports in (words, matches))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Amaranth copies a slice in each of its passes, but not a signal. These leave no trace in Verilog.
        bits = {bit: Signal(name="") for bit in self._grove.bits}
        for bit, signal in bits.items():
            m.d.comb += signal.eq(self.words[bit // WORD_BITS][bit % WORD_BITS])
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


def build_bank(m: Module, name: str, grove: Grove, windows: Sequence[Sequence[Value]], pacer: Pacer) -> list[Value]:
    """A flag for each clause: it has matched one of `windows`, which come in words, since the last handover."""
    matchers = [ClauseMatcher(sum(map(len, window)), grove) for window in windows]
    for lane, (matcher, window) in enumerate(zip(matchers, windows, strict=True)):
        m.submodules[f"{name}_lane{lane}"] = matcher
        for word, bits in zip(matcher.words, window, strict=True):
            # Without an operator between them, Amaranth would split the word into a port for each bit.
            m.d.comb += word.eq(bits | 0)
    flags: dict[int, Value] = {}
    for tree, members in enumerate(grove.members):
        fired = Signal(len(members), name=f"{name}_fired{tree}", reset_less=True)
        news = Mux(pacer.handover, 0, fired)
        for matcher in matchers:
            news |= matcher.matches[tree]
        with m.If(pacer.tick):
            m.d.sync += fired.eq(news)
        flags.update(zip(members, fired, strict=True))
    return [flags[clause] for clause in range(len(flags))]
