"""Registers for pipelines that never wait. None needs a reset: they empty before an engine is loaded again."""

from typing import Any

from amaranth import Cat, Module, Value
from amaranth.hdl import ValueLike

from ..pipeline import register


def staged(m: Module, name: str, value: Any, stages: int) -> list[Any]:
    """`value` as it was 0, 1, ... `stages` clocks ago."""
    history = [value]
    for stage in range(1, stages + 1):
        history.append(register(value.shape(), f"{name}_{stage}"))
        m.d.sync += history[-1].eq(history[-2])
    return history


def later(m: Module, name: str, value: Any, stages: int = 1) -> Any:
    return staged(m, name, value, stages)[-1]


def gathered(m: Module, name: str, part: Value, take: ValueLike, parts: int) -> Value:
    """The last `parts` values that `part` had while `take` was high, the earliest in the lowest bits."""
    whole = register(parts * len(part), name)
    with m.If(take):
        m.d.sync += whole.eq(Cat(whole[len(part) :], part))
    return whole


def selected(m: Module, index: Value, choices: list[Any], target: Any) -> None:
    """Registers `choices[index]` in `target`."""
    with m.Switch(index):
        for number, choice in enumerate(choices):
            with m.Case(number) if number < len(choices) - 1 else m.Default():
                m.d.sync += target.eq(choice)
