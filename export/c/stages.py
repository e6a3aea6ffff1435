"""The streaming views as stages, each of which makes one row of several maps in one loop.

Only a map that is compared, or that is read at a neighbour or by two stages, is stored, and only for the few rows that
are still needed. Any other lives in a register.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from clausewright.arrays import Shape
from clausewright.views.graph import Graph, Map

from .tables import Integer, aligned

_MOST_UNROLLED = 2  # a stage computes the maps under its blocks itself, for blocks of up to this side


@dataclass(eq=False)
class Stage:
    """It makes its row y at the time `block` · y + `delay`, where time is counted in the image's rows."""

    number: int
    block: int
    height: int
    width: int
    stored: list[Map] = field(default_factory=list)
    delay: int = 0
    rows_needed: int = 1
    margin: int = 0
    """The copies of the border pixel on each side of a row."""
    padded: set[Map] = field(default_factory=set)
    """The maps that are read there."""

    @property
    def ring(self) -> int:
        """A power of two, so that finding a row takes no division."""
        return 1 << (min(self.rows_needed, self.height) - 1).bit_length()

    @property
    def rows(self) -> int:
        return min(self.ring, self.height)

    @property
    def fields(self) -> list[tuple[Integer, Map]]:
        """The widest first, so that there is no padding between them."""
        return sorted(((Integer.holding(*each.bounds), each) for each in self.stored), key=lambda pair: -pair[0].size)

    @property
    def size(self) -> int:
        sizes = [kind.size for kind, _ in self.fields]
        return aligned((sum(sizes) + -sum(sizes) % sizes[0]) * (self.width + 2 * self.margin) * self.rows)


def assign_stages(graph: Graph, compared: Collection[Map], shape: Shape) -> dict[Map, Stage]:
    """The stage that stores each map that must be stored."""
    order = sorted(graph.order(list(compared)))
    stored, levels = {each for each in compared if each in graph.steps}, dict.fromkeys(graph.pixels, 0)
    readers = defaultdict[Map, list[Map]](list)
    for result in order:
        step, levels[result] = graph.steps[result], 0
        for _, source, down, right in step.terms:
            # The image is whole, so only a read past its sides needs a padded copy.
            at_neighbour = step.stride == 1 and bool(right or (down and source in graph.steps))
            if at_neighbour:
                stored.add(source)
            levels[result] = max(levels[result], levels[source] + at_neighbour)
            readers[source].append(result)
    keys = {each: (levels[each], each.block) for each in stored}
    for result in reversed(order):
        if result not in stored:
            key, *others = {keys[reader] for reader in readers[result]}
            if others or key[1] > _MOST_UNROLLED * result.block:
                stored.add(result)
                key = levels[result], result.block
            keys[result] = key
    stages = {
        key: Stage(number, key[1], shape[0] // key[1], shape[1] // key[1])
        for number, key in enumerate(sorted(set(keys.values())))
    }
    for each in sorted(stored):
        stages[keys[each]].stored.append(each)
    return {each: stages[keys[each]] for each in sorted(stored)}
