"""A line buffer."""

from amaranth import Module, Signal, Value
from amaranth.lib.memory import Memory, ReadPort, WritePort

from ..pipeline import successor


def separate_ports(m: Module, name: str, width: int, depth: int) -> tuple[WritePort, ReadPort]:
    """Of a memory in which a word that is being written is never also needed, so that no gates have to allow for it."""
    m.submodules[name] = memory = Memory(shape=width, depth=depth, init=[], attrs={"no_rw_check": 1})
    return memory.write_port(), memory.read_port()


def line_delay(m: Module, name: str, value: Value, step: Value, depth: int) -> Value:
    """What `value` was `depth` steps ago, where a step is a clock with `step` high. `depth` is 2 or more."""
    write, read = separate_ports(m, name, len(value), depth)
    # Reading a step ahead hides the memory's own latency.
    ahead, behind = Signal(range(depth), name=f"{name}_ahead", init=1), Signal(range(depth), name=f"{name}_behind")
    m.d.comb += [write.addr.eq(behind), write.data.eq(value), write.en.eq(step), read.addr.eq(ahead), read.en.eq(step)]
    with m.If(step):
        m.d.sync += [ahead.eq(successor(ahead, depth)), behind.eq(ahead)]
    return read.data
