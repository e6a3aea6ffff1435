"""A line buffer."""

from amaranth import Module, Signal, Value
from amaranth.lib.memory import Memory

from .pipeline import successor


def line_delay(m: Module, name: str, value: Value, step: Value, depth: int) -> Value:
    """What `value` was `depth` steps ago, where a step is a clock with `step` high."""
    if depth == 0:
        return value
    if depth == 1:
        previous = Signal(len(value), reset_less=True, name=name)
        with m.If(step):
            m.d.sync += previous.eq(value)
        return previous
    m.submodules[name] = memory = Memory(shape=len(value), depth=depth, init=[])
    write, read = memory.write_port(), memory.read_port()
    address = Signal(range(depth), name=f"{name}_address")
    m.d.comb += [write.addr.eq(address), write.data.eq(value), write.en.eq(step)]
    # Reading a step ahead hides the memory's own latency.
    m.d.comb += [read.addr.eq(successor(address, depth)), read.en.eq(step)]
    with m.If(step):
        m.d.sync += address.eq(read.addr)
    return read.data
