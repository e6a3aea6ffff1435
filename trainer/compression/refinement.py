"""Local search on the clauses' literals and boxes, against the refit's loss."""

from dataclasses import replace

import numpy as np

from clausewright.arrays import Integers
from clausewright.views.plain import Array

from ..randomness import shuffled
from .bank import Bank, Banks, clause_count
from .patches import slot_bytes
from .proposals import propose, votes_of
from .refit import spread
from .sample import Sample

_HURDLE = 0.06
_COUNTED = 70_000  # about so many repeats stand for a whole sample's errors
_MOST_DETAIL = 4.0
_WAVE = 16
_FEWEST, _MOST = 32, 384  # clauses in a block: more would leave the cache, and fewer would read a batch for little
BLOCK_BYTES = 64 << 20
BYTES_PER_SLOT_BYTE = 100  # counters, counts and costs


def refine(banks: Banks, fired: list[Array], sample: Sample, loosen: bool, *seed: object) -> list[Bank]:
    """Gives each clause one chance to change. `fired` and the sample's beliefs follow the changes.

    Blocks of clauses are proposed side by side, from a copy of the beliefs, and judged one by one on the beliefs
    themselves. So the result does not depend on the threads or the device.
    """
    with sample.feed.current():
        return _refined(banks, fired, sample, loosen, *seed)


def _refined(banks: Banks, fired: list[Array], sample: Sample, loosen: bool, *seed: object) -> list[Bank]:
    errors, importance = sample.errors()
    distances = np.square(errors).sum(1)
    detail = min(_MOST_DETAIL, _COUNTED / float((importance * np.sqrt(distances)).sum() + 1))
    # A change must gain more than luck would give it.
    hurdle = _HURDLE * float(np.sqrt((importance * distances).sum()))
    refined = [replace(bank, literals=bank.literals.copy(), boxes=bank.boxes.copy()) for bank in banks]
    blocks, judge = _blocks(banks, *seed), sample.judge
    for first in range(0, len(blocks), _WAVE):
        beliefs = sample.beliefs.copy()

        def proposal(number: int, beliefs: Array = beliefs) -> tuple[int, Integers, Bank, Array]:
            index, rows = blocks[number]
            old, outputs = banks[index][rows], fired[index].take(sample.feed.put(rows), axis=1)
            new = propose(old, outputs, judge, index, beliefs, detail, loosen, *seed, number)
            differs = (np.sort(old.literals) != np.sort(new.literals)).any(1) | (old.boxes != new.boxes).any(1)
            return index, rows[differs], new[differs], judge.outputs(index, new[differs], inside_map=True)

        wave = range(first, min(first + _WAVE, len(blocks)))
        for index, rows, new, outputs in judge.map(proposal, wave):
            hurdles = (hurdle * spread(new.weights) + 1e-4).astype(np.float32)
            taken = judge.accept(sample.beliefs, votes_of(new), rows, hurdles, outputs, fired[index])
            refined[index].literals[rows[taken]] = new.literals[taken]
            refined[index].boxes[rows[taken]] = new.boxes[taken]
    return refined


def _blocks(banks: Banks, *seed: object) -> list[tuple[int, Integers]]:
    """Each clause once, in a random order, as (bank, rows)."""
    blocks = []
    wanted = int(np.clip(clause_count(banks) // _WAVE, _FEWEST, _MOST))
    for index, bank in enumerate(banks):
        if len(bank):
            size = max(1, min(wanted, BLOCK_BYTES // (BYTES_PER_SLOT_BYTE * slot_bytes(bank.geometry))))
            parts = np.array_split(shuffled(len(bank), *seed, index), -(-len(bank) // size))
            blocks += [(index, rows) for rows in parts]
    return [blocks[number] for number in shuffled(len(blocks), *seed, "blocks")]
