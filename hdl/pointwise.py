"""Blocks that make each beat from one beat."""

from collections.abc import Callable, Sequence

from amaranth import Module, Mux, Shape, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright.arrays import Integers
from clausewright.views import Clip

from .fields import Field, packed, total_width
from .pipeline import advance, delayed, registered, runs


class Pointwise(wiring.Component):
    """A pipeline of `latency` stages, or of none, that gives numbers of `shapes`, the first in the lowest bits."""

    def __init__(self, width: int, shapes: Sequence[Shape], latency: int) -> None:
        self._shapes, self.latency = shapes, latency
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature(total_width(shapes)))})

    def departures(self, arrivals: Integers) -> Integers:
        return arrivals + self.latency

    def compute(self, m: Module) -> list[Value]:
        """The numbers, from `i.payload`. The registers that it adds move with the pipeline."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        moving, valid = self.o.ready, self.i.valid
        if self.latency:
            moving = advance(m, self.o)
            with m.If(moving):
                valid, values = delayed(m, valid, self.latency), self.compute(m)
        else:
            values = self.compute(m)
        m.d.comb += [
            self.i.ready.eq(moving),
            self.o.valid.eq(valid),
            self.o.payload.eq(packed(m, values, self._shapes)),
        ]
        return m


class Selector(Pointwise):
    """Wires alone: each of `fields`, shifted right."""

    def __init__(self, width: int, fields: Sequence[Field], shapes: Sequence[Shape], shift: int = 0) -> None:
        self._fields, self._shift = fields, shift
        super().__init__(width, shapes, 0)

    def compute(self, m: Module) -> list[Value]:
        return [field.of(self.i.payload).shift_right(self._shift) for field in self._fields]


class Comparator(Pointwise):
    """Whether each field reaches its level. It has no register, because a window's or a queue's follows it."""

    def __init__(self, width: int, tests: Sequence[tuple[Field, int]]) -> None:
        self._tests = tests
        super().__init__(width, [Shape(1)] * len(tests), 0)

    def compute(self, m: Module) -> list[Value]:
        return [field.of(self.i.payload) >= int(level) for field, level in self._tests]


class Mapper(Pointwise):
    """`function` of each of `fields`."""

    def __init__(
        self, width: int, fields: Sequence[Field], shapes: Sequence[Shape], function: Callable[[Value], Value]
    ) -> None:
        self._fields, self._function = fields, function
        super().__init__(width, shapes, 1)

    def compute(self, m: Module) -> list[Value]:
        return [registered(m, self._function(field.of(self.i.payload))) for field in self._fields]


class Least(Pointwise):
    """The least of each group of fields, in a knockout with a stage for each round."""

    def __init__(self, width: int, groups: Sequence[Sequence[Field]], shapes: Sequence[Shape]) -> None:
        self._groups = groups
        super().__init__(width, shapes, (max(map(len, groups)) - 1).bit_length())

    def compute(self, m: Module) -> list[Value]:
        groups = [[field.of(self.i.payload) for field in group] for group in self._groups]
        for _ in range(self.latency):
            groups = [[registered(m, _lesser(pair)) for pair in runs(group, 2)] for group in groups]
        return [winner for [winner] in groups]


def clipped(clip: Clip, value: Value) -> Value:
    result = value if clip.low is None else Mux(value < int(clip.low), int(clip.low), value)
    return result if clip.high is None else Mux(value > int(clip.high), int(clip.high), result)


def _lesser(pair: Sequence[Value]) -> Value:
    return pair[0] if len(pair) == 1 else Mux(pair[0] < pair[1], *pair)
