"""Small building blocks for pipelines: named wires, handshakes, counters, registers and memories.

A function that adds registers adds them in the caller's context, so they share the caller's clock enable.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike, ValueLike
from amaranth.lib import stream
from amaranth.lib.memory import Memory, ReadPort, WritePort

Item = TypeVar("Item")

_CAT_PARTS = 64  # Amaranth's simulator overflows Python's stack on a much longer one


def batched(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Splits `items` into slices of `size`. The last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def concatenate(values: Sequence[Value]) -> Value:
    """`Cat`, for any number of values."""
    while len(values) > _CAT_PARTS:
        values = [Cat(run) for run in batched(values, _CAT_PARTS)]
    return Cat(values)


def wire(m: Module, name: str, value: Value) -> Signal:
    """Names a value that is used more than once. Amaranth would build it again for each use."""
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def advance(m: Module, o: stream.Interface) -> Signal:
    """High when a pipeline that ends in `o` may move on."""
    return wire(m, "advance", o.ready | ~o.valid)


def transfer(m: Module, name: str, port: stream.Interface) -> Signal:
    """High when a beat passes."""
    return wire(m, name, port.valid & port.ready)


def successor(counter: Value, period: int) -> Value:
    """The next value of a counter that wraps at `period`."""
    return Mux(counter == period - 1, 0, counter + 1)


def counter(m: Module, name: str, step: Value, period: int) -> tuple[Value, Value]:
    """A counter of `step`s that wraps at `period`, and a register that is high on its last count."""
    if period == 1:
        return Const(0, 1), Const(1, 1)
    count, last = Signal(range(period), name=name), Signal(name=f"last_{name}")
    with m.If(step):
        m.d.sync += [count.eq(Mux(last, 0, count + 1)), last.eq(count == period - 2)]
    return count, last


def register(shape: ShapeLike, name: str, init: int | None = None) -> Any:
    """A signal with no reset."""
    return Signal(shape, name=name, init=init, reset_less=True)


def registered(m: Module, value: Value) -> Signal:
    """`value` one stage later. It needs no reset, because a flag says when it is valid."""
    stage = Signal(value.shape(), reset_less=True)
    m.d.sync += stage.eq(value)
    return stage


def delayed(m: Module, flag: Value, stages: int) -> Value:
    """A one-bit `flag`, `stages` clocks later. Reset clears it."""
    flags = Signal(stages)
    m.d.sync += flags.eq(Cat(flag, flags[:-1]))
    return flags[-1]


def staged(m: Module, name: str, value: Any, stages: int) -> list[Any]:
    """`value` as it was 0, 1, ... `stages` clocks ago, in named registers with no reset."""
    history = [value]
    for stage in range(1, stages + 1):
        history.append(register(value.shape(), f"{name}_{stage}"))
        m.d.sync += history[-1].eq(history[-2])
    return history


def later(m: Module, name: str, value: Any, stages: int = 1) -> Any:
    """`value` as it was `stages` clocks ago, in named registers with no reset."""
    return staged(m, name, value, stages)[-1]


def shift_register(m: Module, name: str, part: Value, take: ValueLike, parts: int) -> Value:
    """The last `parts` values that `part` had while `take` was high, the earliest in the lowest bits."""
    whole = register(parts * len(part), name)
    with m.If(take):
        m.d.sync += whole.eq(Cat(whole[len(part) :], part))
    return whole


def registered_mux(m: Module, index: Value, choices: list[Any], target: Any) -> None:
    """Registers `choices[index]` in `target`."""
    with m.Switch(index):
        for number, choice in enumerate(choices):
            with m.Case(number) if number < len(choices) - 1 else m.Default():
                m.d.sync += target.eq(choice)


def dual_port_ram(m: Module, name: str, width: int, depth: int) -> tuple[WritePort, ReadPort]:
    """The ports of a RAM with no bypass logic. A word that is read while it is being written must not be used."""
    m.submodules[name] = memory = Memory(shape=width, depth=depth, init=[], attrs={"no_rw_check": 1})
    return memory.write_port(), memory.read_port()
