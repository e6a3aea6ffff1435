"""Decides which delays are registers, and which share a memory."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .nodes import Circuit, Tap

# What a memory costs, in flip-flops: each 16 bits of its width, and its address counter.
_COLUMN_BITS, _COLUMN_COST, _COUNTER_COST = 16, 90, 20


class Segment(NamedTuple):
    """A node's delay line from one tap to the next: `stored` ticks in a memory, and then registers."""

    node: int
    start: int
    stop: int
    bits: int
    stored: int

    @property
    def registers(self) -> int:
        return self.stop - self.start - self.stored


class Delays:
    """Each node has one line, whoever reads it. Segments with the same `stored` lie side by side in one memory."""

    def __init__(self, circuit: Circuit, outputs: list[Tap]) -> None:
        taps = circuit.delays(outputs)
        self.nodes = {number: circuit.nodes[number] for number in taps}
        """Those that the outputs depend on."""
        spans = [
            (number, start, stop, node.bits)
            for number, node in self.nodes.items()
            for start, stop in pairwise([0, *taps[number]])
            if stop
        ]
        widths: Counter[int] = Counter()
        for _, start, stop, bits in spans:
            widths[stop - start] += bits
        stored = _memory_lengths(sorted(widths.items()))
        self.segments = [Segment(*span, stored[span[2] - span[1]]) for span in spans]
        self.memories: dict[int, list[Segment]] = {}
        for segment in self.segments:
            if segment.stored:
                self.memories.setdefault(segment.stored, []).append(segment)


def _memory_lengths(widths: Sequence[tuple[int, int]]) -> dict[int, int]:
    """For each (length, bits), by rising length, the length of its memory or 0, at the least cost in all."""
    best: list[tuple[int, list[int]]] = [(0, [])]
    for stop, (length, bits) in enumerate(widths):
        options = [(best[stop][0] + length * bits, [*best[stop][1], 0])]
        width = flip_flops = 0
        for start in range(stop, -1, -1):  # one memory for these, as long as the shortest
            shortest = widths[start][0]
            width, flip_flops = width + widths[start][1], flip_flops + shortest * widths[start][1]
            cost = _COUNTER_COST + _COLUMN_COST * -(-width // _COLUMN_BITS) + flip_flops - shortest * width
            options.append((best[start][0] + cost, best[start][1] + [shortest] * (stop + 1 - start)))
        best.append(min(options))
    return {length: stored for (length, _), stored in zip(widths, best[-1][1], strict=True)}
