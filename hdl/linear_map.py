"""Sums of a beat's fields, each times a constant."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Module, Shape, Value

from .fields import Field
from .pipeline import pipelined_sum, registered, scaled, sum_stages
from .pointwise import Pointwise


class Combination(NamedTuple):
    """Σ factor · field, which must fit `shape`."""

    shape: Shape
    terms: Sequence[tuple[int, Field]]


class LinearMap(Pointwise):
    """Gives the `combinations` of each beat, the first in the lowest bits.

    Fields with the same factor are added first, so a box filter multiplies once and a symmetric one half
    as often.
    """

    def __init__(self, width: int, combinations: Sequence[Combination]) -> None:
        self._groups = [_by_factor(combination) for combination in combinations]
        largest = max((len(fields) for groups in self._groups for fields in groups.values()), default=0)
        self._stages_before = sum_stages(largest)
        self._stages_after = sum_stages(max(map(len, self._groups)))
        latency = self._stages_before + 1 + self._stages_after
        super().__init__(width, [combination.shape for combination in combinations], latency)

    def compute(self, m: Module) -> list[Value]:
        return [self._total(m, groups) for groups in self._groups]

    def _total(self, m: Module, groups: dict[int, list[Field]]) -> Value:
        products = []
        for factor, fields in groups.items():
            group = pipelined_sum(m, [field.of(self.i.payload) for field in fields], self._stages_before)
            products.append(registered(m, scaled(group, factor)))
        return pipelined_sum(m, products, self._stages_after)


def _by_factor(combination: Combination) -> dict[int, list[Field]]:
    groups = defaultdict(list)
    for factor, field in combination.terms:
        if factor:
            groups[factor].append(field)
    return groups
