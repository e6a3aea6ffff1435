"""How beats are packed into the wide words that pass between the bench and its host."""

from typing import NamedTuple, Self

from clausewright.hdl import Ports
from clausewright.hdl.ports import InputStream

_PAGE_BITS = 2048  # the widest value that every Verilator hands to cocotb


class Paging(NamedTuple):
    """A page is a power of two of beats, the first in the lowest of its slots."""

    slot_bits: int

    @classmethod
    def of_input(cls, stream: InputStream) -> Self:
        return cls(-(-stream.payload_bits // 8) * 8)

    @classmethod
    def of_results(cls, ports: Ports) -> Self:
        return cls(ports.result.size)

    @property
    def beats(self) -> int:
        return 1 << max(0, (_PAGE_BITS // self.slot_bits).bit_length() - 1)

    @property
    def bits(self) -> int:
        return self.beats * self.slot_bits
