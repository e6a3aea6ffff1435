"""A table of records that the bitstream fills."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.memory import Memory
from amaranth.utils import ceil_log2

from .program import bits_for
from .stages import later

_MOST_IN_LOGIC = 32


class Rom:
    """It stores only the bits that differ between records, so that its size does not depend on the synthesiser."""

    latency = 2

    def __init__(self, records: Sequence[Mapping[str, int]]) -> None:
        self.layout = data.StructLayout({name: bits_for([0, *(each[name] for each in records)]) for name in records[0]})
        fields = [(name, field.offset, (1 << field.width) - 1) for name, field in self.layout]
        self._words = [sum((each[name] & mask) << offset for name, offset, mask in fields) for each in records]
        differing = reduce(or_, (word ^ self._words[0] for word in self._words))
        self._stored = [bit for bit in range(self.layout.size) if differing >> bit & 1]
        self.length, self.width, self.depth = len(records), len(self._stored), 1 << ceil_log2(len(records))
        self.in_block_ram = self.length > _MOST_IN_LOGIC

    def read(self, m: Module, name: str, address: Value) -> Any:
        bits: list[Value] = [Const(self._words[0] >> bit & 1, 1) for bit in range(self.layout.size)]
        if self._stored:
            init = [sum((word >> bit & 1) << place for place, bit in enumerate(self._stored)) for word in self._words]
            style = {"rom_style": "block" if self.in_block_ram else "logic"}
            m.submodules[name] = memory = Memory(shape=self.width, depth=self.depth, init=init, attrs=style)
            port = memory.read_port()
            m.d.comb += port.addr.eq(address)
            for bit, value in zip(self._stored, later(m, f"{name}_bits", port.data), strict=True):
                bits[bit] = value
        record = Signal(self.layout, name=f"{name}_record")
        m.d.comb += record.eq(Cat(bits))
        return record
