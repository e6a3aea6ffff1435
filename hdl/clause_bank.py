"""Clauses as gates on a window."""

from collections.abc import Sequence
from contextlib import ExitStack

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .clause_tree import Branch, clause_tree, commonest_first
from .pipeline import advance, concatenate, runs
from .window import WindowLayout

_GROUP = 64  # clauses in one Verilog process; tools take more than linear time over a process


class ClauseMatcher(wiring.Component):
    """Which clauses match `window`, with no register. Bit k of `matches` is for clause `order[k]`."""

    def __init__(self, width: int, conditions: Sequence[set[int]]) -> None:
        paths = commonest_first(conditions)
        self.order = sorted(range(len(paths)), key=paths.__getitem__)
        self._groups = runs([paths[clause] for clause in self.order], _GROUP)
        self._used = sorted({code >> 1 for code in set().union(*conditions)})
        super().__init__({"window": In(width), "matches": Out(len(paths))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Amaranth copies a slice in each of its passes, but not a signal. These leave no trace in Verilog.
        bits = {bit: Signal(name="") for bit in self._used}
        m.d.comb += [signal.eq(self.window[bit]) for bit, signal in bits.items()]
        groups = [Signal(len(paths), name=f"group{index}") for index, paths in enumerate(self._groups)]
        for group, paths in zip(groups, self._groups, strict=True):
            _build(m, clause_tree(list(enumerate(paths))), bits, group)
        m.d.comb += self.matches.eq(concatenate(groups))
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
    """Takes an image's windows and gives one beat, whose bit j says that `conditions[j]` held on some.

    The beat waits in a register of its own, so the next image can stream in while it is counted.
    """

    latency = 2
    """From an image's last window."""

    def __init__(self, layout: WindowLayout, conditions: Sequence[set[int]]) -> None:
        self._layout, self._conditions = layout, conditions
        super().__init__(
            {"i": In(stream.Signature(layout.width)), "o": Out(stream.Signature(len(conditions)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        m.submodules.matcher = matcher = ClauseMatcher(self._layout.width, self._conditions)
        fired, held = (Signal(len(o.payload), reset_less=True, name=name) for name in ("fired", "held"))
        fresh, complete = Signal(init=1), Signal()
        y, x, _ = self._layout.split(i.payload)
        last = y[-1] & x[-1]
        free = advance(m, o)
        m.d.comb += [matcher.window.eq(i.payload), i.ready.eq(free | ~complete), o.payload.eq(held)]

        places = sorted(range(len(fired)), key=matcher.order.__getitem__)
        with m.If(free):
            m.d.sync += [o.valid.eq(complete), complete.eq(0)]
            with m.If(complete):
                m.d.sync += held.eq(concatenate([fired[place] for place in places]))
        with m.If(i.valid & i.ready):
            m.d.sync += [fired.eq(Mux(fresh, 0, fired) | matcher.matches), fresh.eq(last), complete.eq(last)]
        return m
