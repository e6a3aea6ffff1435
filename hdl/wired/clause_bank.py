"""Clauses as gates on a window."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..circuit.datapath import WORD_BITS, Datapath
from ..circuit.nodes import Tap
from ..pipeline import concatenate, runs, wire
from .clause_tree import Branch, Planter
from .window import Window


class Matcher(wiring.Component):
    """Which terms hold of the bits on `words`: `matches[k]` is for tree k. It has no register."""

    def __init__(self, bits: int, trees: Sequence[tuple[Branch, int]]) -> None:
        self._trees = trees
        words = {f"word{k}": In(len(run)) for k, run in enumerate(runs(range(bits), WORD_BITS))}
        matches = {f"matches{k}": Out(size) for k, (_, size) in enumerate(trees)}
        super().__init__(words | matches)
        self.words, self.matches = ([getattr(self, name) for name in ports] for ports in (words, matches))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Amaranth copies a slice in each of its passes, but not a signal. These leave no trace in Verilog.
        bits = [wire(m, "", bit) for word in self.words for bit in word]
        for (tree, _), matches in zip(self._trees, self.matches, strict=True):
            # Yosys would give a constant bit an `always @*` block of its own, which no simulator ever runs.
            always, tree = ((), tree) if tree.literals else (tree.clauses, tree._replace(clauses=()))
            terms = sorted(tree.all_clauses())
            tested = dict(zip(terms, Signal(len(terms), name="tested"), strict=True))
            _build(m, tree, bits, tested)
            m.d.comb += matches.eq(Cat(tested.get(term, Const(term in always, 1)) for term in range(len(matches))))
        return m


def _build(m: Module, branch: Branch, bits: Sequence[Value], tested: dict[int, Value]) -> None:
    with ExitStack() as guarded:
        if branch.literals:
            guarded.enter_context(m.Switch(concatenate([bits[code >> 1] for code in branch.literals])))
            guarded.enter_context(m.Case("".join("10"[code & 1] for code in reversed(branch.literals))))
        for clause in branch.clauses:
            m.d.comb += tested[clause].eq(1)
        for inner in branch.branches:
            _build(m, inner, bits, tested)


def build_bank(m: Module, window: Window, taps: list[Tap], datapath: Datapath, guards: Sequence[int]) -> list[Value]:
    """A flag for each clause: it has matched some patch of the image so far."""
    lanes = [window.chains(lane) for lane in range(len(window.stages))]
    planter = Planter(chain.from_iterable(chain.from_iterable(lanes)), guards)
    groups = planter.groups([terms[0] if terms else set() for terms in lanes[0]])
    # For each group and lane, a tree for each stage, from the first. Shorter chains start with terms that always hold.
    trees = [
        [
            [
                planter.tree({k: terms[stage] if stage < len(terms) else set() for k, terms in enumerate(own) if terms})
                for stage in reversed(range(max(map(len, own))))
            ]
            for own in ([chains[clause] for clause in group] for chains in lanes)
        ]
        for group in groups
    ]
    sized = [(tree, len(group)) for group, own in zip(groups, trees, strict=True) for tree in chain(*own)]
    *bits, row, beat, first_row, first_beat = taps
    m.submodules.matcher = matcher = Matcher(len(bits), sized)
    for word, run in zip(matcher.words, runs(bits, WORD_BITS), strict=True):
        # Without an operator between them, Amaranth would split the word into a port for each bit.
        m.d.comb += word.eq(datapath.gather(run) | 0)
    counts = wire(m, "counts", datapath.tick & datapath.gather([row, beat]).all())
    fresh = wire(m, "fresh", datapath.gather([first_row, first_beat]).all())

    matches, flags = iter(matcher.matches), dict[int, Value]()
    with m.If(counts):
        for group, own in zip(groups, trees, strict=True):
            fired = Signal(len(group), name="fired", reset_less=True)
            news = Mux(fresh, 0, fired)
            for stages in filter(None, own):
                so_far = next(matches)
                for _ in stages[1:]:
                    kept = Signal(len(group), name="kept", init=(1 << len(group)) - 1, reset_less=True)
                    m.d.sync += kept.eq(so_far)
                    so_far = kept & next(matches)
                news |= so_far
            m.d.sync += fired.eq(news)
            flags.update(zip(group, fired, strict=True))
    return [flags[clause] for clause in range(len(flags))]
