"""Cuts clauses down to a number of literals."""

from dataclasses import replace

import numpy as np

from clausewright.arrays import Bytes
from clausewright.parallel import batches, thread_map

from .bank import NO_LITERAL, Bank, BankMatcher

_BLOCK = 512
_LONGEST_TESTED = 64  # testing costs the square of a clause's length


def shorten(bank: Bank, sliced: Bytes, most: int, threads: int) -> Bank:
    """Drops the literals without which a clause fires on the fewest more of a batch's images."""
    literals = bank.with_width(max(most, bank.literals.shape[1])).literals.copy()
    long = np.flatnonzero(bank.lengths > most)
    parts = [long[part] for part in batches(len(long), _BLOCK)]
    for rows, short in zip(parts, thread_map(lambda rows: _cut(bank[rows], sliced, most), parts, threads), strict=True):
        literals[rows, :most] = short.literals
    return replace(bank, literals=literals).with_width(most)


def _cut(bank: Bank, sliced: Bytes, most: int) -> Bank:
    places, lengths = np.arange(min(bank.literals.shape[1], _LONGEST_TESTED)), bank.lengths[:, None]
    evenly = np.maximum(places, places * lengths // len(places))
    bank = replace(bank, literals=np.take_along_axis(bank.literals, evenly, 1))
    while (lengths := bank.lengths).max() > most:
        bank = bank.with_width(lengths.max())
        rows, place = np.nonzero(bank.literals != NO_LITERAL)
        trials = bank[rows]
        trials.literals[np.arange(len(rows)), place] = NO_LITERAL
        single = lengths[rows] == 1
        trials.boxes[single] = 0
        firings = np.full(bank.literals.shape, -1)
        firings[rows, place] = np.bitwise_count(BankMatcher([trials]).fired([sliced])).sum(1)
        # Two literals may each make the other needless, so only a third of the excess goes at a time.
        kept = lengths - np.maximum(0, lengths - most + 2) // 3
        ranked = np.take_along_axis(bank.literals, np.argsort(-firings, axis=1, kind="stable"), 1)
        bank = replace(bank, literals=np.where(np.arange(ranked.shape[1]) < kept[:, None], ranked, NO_LITERAL))
    return bank.with_width(most)
