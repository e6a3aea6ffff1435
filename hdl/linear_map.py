"""Sums of a beat's fields, each times a constant."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .pipeline import advance, delayed, pipelined_sum, registered, scaled, sum_stages


class Field(NamedTuple):
    """A number in a payload."""

    offset: int
    shape: Shape

    def of(self, payload: Value) -> Value:
        bits = payload[self.offset : self.offset + self.shape.width]
        return bits.as_signed() if self.shape.signed else bits


class Combination(NamedTuple):
    """Σ factor · field, which must fit `shape`."""

    shape: Shape
    terms: Sequence[tuple[int, Field]]


class LinearMap(wiring.Component):
    """Gives the `combinations` of each beat, the first in the lowest bits.

    Fields with the same factor are added first, so a box filter multiplies once and a symmetric one half
    as often.
    """

    def __init__(self, width: int, combinations: Sequence[Combination]) -> None:
        self._shapes = [combination.shape for combination in combinations]
        self._groups = [_by_factor(combination) for combination in combinations]
        largest = max((len(fields) for groups in self._groups for fields in groups.values()), default=0)
        self._stages_before = sum_stages(largest)
        self._stages_after = sum_stages(max(map(len, self._groups)))
        self.latency = self._stages_before + 1 + self._stages_after
        output_width = sum(shape.width for shape in self._shapes)
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature(output_width))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        moving = advance(m, self.o)
        with m.If(moving):
            valid = delayed(m, self.i.valid, self.latency)
            totals = [self._total(m, groups) for groups in self._groups]
        fitted = [Signal(shape, name="") for shape in self._shapes]
        m.d.comb += [field.eq(total) for field, total in zip(fitted, totals, strict=True)]
        m.d.comb += [self.i.ready.eq(moving), self.o.valid.eq(valid), self.o.payload.eq(Cat(fitted))]
        return m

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
