"""Holds a sample's images on a device, and judges literals and changes on them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from clausewright.arrays import Bits, Bytes, Floats, Integers
from clausewright.clauses import decode_literals
from clausewright.parallel import Item, Result, thread_map
from clausewright.simd import LANES, aligned_zeros
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from .bank import Bank, BankMatcher
from .patches import patch_layout, slot_bytes
from .scoring import MOST_REPEATS, Stems, count_batch, make_scratch, read_counters
from .toggling import accept_changes

MOST_IMAGES = 32768
_DIGITS = (MOST_IMAGES * MOST_REPEATS).bit_length()


class Pricing(NamedTuple):
    """What turns each image's cost to each clause into repeats. See `scoring.py`."""

    votes: Floats
    scales: Floats
    phases: Integers
    dither: Floats


class Judge(Protocol):
    """It is used inside its feed's `current`, and every device gives the same bits.

    An `index` is that of the bank whose view some clauses are on. `toggling.py` describes beliefs and votes.
    """

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order, and side by side if that helps."""

    def sliced(self, index: int) -> list[Bytes]:
        """Each batch's planes, on the host."""

    def outputs(self, index: int, bank: Bank, *, inside_map: bool = False) -> Array:
        """(batches, clauses, 64)."""

    def costs(
        self, index: int, bank: Bank, pricing: Pricing, fired: Array, beliefs: Array
    ) -> tuple[Integers, Integers]:
        """What each clause would cost with one more literal, as (clauses, negated, features), and as it is."""

    def accept(
        self, beliefs: Array, votes: Floats, rows: Integers, hurdles: Floats, proposed: Array, fired: Array
    ) -> Bits:
        """Does what `accept_changes` describes, and gives the proposals that it took."""


@dataclass(frozen=True, eq=False)
class CpuJudge:
    planes: list[list[Bytes]]
    strings: list[list[Bytes]]
    """Both by bank, then by batch."""
    threads: int

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return thread_map(work, items, self.threads)

    def sliced(self, index: int) -> list[Bytes]:
        return self.planes[index]

    def outputs(self, index: int, bank: Bank, *, inside_map: bool = False) -> Array:
        matcher, each = BankMatcher([bank]), map if inside_map else self.map
        return np.stack(list(each(lambda planes: matcher.fired([planes]), self.planes[index])))

    def costs(
        self, index: int, bank: Bank, pricing: Pricing, fired: Array, beliefs: Array
    ) -> tuple[Integers, Integers]:
        geometry, layout, slot, count = bank.geometry, patch_layout(bank.geometry), slot_bytes(bank.geometry), len(bank)
        row, column, plane, negated = decode_literals(geometry, np.maximum(bank.literals, 0))
        pixels = ((row * geometry.planes + plane) * geometry.width + column).astype(np.int32)
        stems = Stems(
            pixels, -negated.astype(np.int32), bank.lengths, bank.boxes, pricing.votes, pricing.scales, pricing.phases
        )
        scratch = make_scratch(geometry.patch_rows * geometry.patch_columns, slot, pricing.dither)
        counters = aligned_zeros((count, _DIGITS, slot // 4), np.uint32)
        totals, groups = np.zeros((count, 2), np.int32), beliefs.reshape(len(fired), LINE_BITS // LANES, -1, LANES)
        for batch in zip(self.planes[index], self.strings[index], groups, fired.view(np.uint16), strict=True):
            count_batch(*batch, stems, layout.reading, scratch, counters, totals)
        counts = np.empty((count, 32, slot // 4), np.int32)
        read_counters(counters, counts)
        costs = counts.reshape(count, -1).take(layout.counts, axis=1)
        harmed, helped = totals.T[:, :, None]
        costs[:, 0] -= helped
        costs[:, 1] = harmed - costs[:, 1]
        return costs, (harmed - helped)[:, 0]

    def accept(
        self, beliefs: Array, votes: Floats, rows: Integers, hurdles: Floats, proposed: Array, fired: Array
    ) -> Bits:
        gains, halves = np.zeros(len(rows), np.float32), (proposed.view(np.uint16), fired.view(np.uint16))
        accept_changes(beliefs, votes, rows, hurdles, *halves, np.zeros(LANES, np.float32), gains)
        return gains > hurdles
