"""Sorts a model's clauses into runs that share a header, and deals the runs out to the clause units."""

import heapq
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from clausewright import Composite
from clausewright.arrays import Integers

from .dimensions import MAX_RUN, Dimensions
from .placement import Placed, Placement, placement_for
from .store import WORD_LATENCY
from .tally import LEAST_LITERALS

_FIELDS = ("literals", "tiles", "tail_chunks", "row_chunks", "columns", "page", "slot", "shared")


class Runs:
    """Each unit's words are a run for the biases and then its own runs. Before unit 0's come the level entries."""

    def __init__(self, model: Composite, engine: Dimensions) -> None:
        self._engine = engine
        self.placement: Placement = placement_for(model, engine.passes)
        self.order, self.starts, self.headers = _sorted(self.placement, engine.tile_chunks, engine.slot_weights)
        digits = -(-engine.sum_bits // engine.weight_bits)
        self.bias_header = {"clauses": digits - 1, "literals": LEAST_LITERALS - 1, "tiles": 0, "shared": 1, "bias": 1}
        """Each of its clauses has one digit of the biases."""
        cycles, words = self._price(self.headers)
        self.owners = _deal(cycles, words, engine.units)
        bias_cycles, bias_words = self._price({name: np.array(value) for name, value in self.bias_header.items()})
        self.cycles = int(np.bincount(self.owners, cycles, engine.units).max() + bias_cycles)
        """Of the unit that takes longest."""
        unit_words = np.bincount(self.owners, words, engine.units) + bias_words
        entries = sum(len(levels) + 1 for levels in self.placement.levels.values())
        unit_words[0] += entries * engine.words_for(engine.level_entry.size)
        self.rows = -(-int(unit_words.max()) // engine.unit_banks)

    def _price(self, headers: dict[str, Integers]) -> tuple[Integers, Integers]:
        """The clocks and the words that each run takes."""
        engine = self._engine
        clauses, literals, tiles = (headers[name] + 1 for name in ("clauses", "literals", "tiles"))
        weights = np.where(headers["shared"], engine.slots, 1) * engine.slot_words
        header = engine.words_for(engine.run_header.size)
        cycles = header + WORD_LATENCY + 1 + clauses * (literals * tiles + weights)
        return cycles, header + clauses * (literals + weights)


def runs_for(model: Composite, engine: Dimensions) -> Runs:
    """Engines that differ only in their lanes and depth share the work."""
    return _runs(model, replace(engine, lanes=1, depth=0))


_runs = lru_cache(maxsize=64)(Runs)


@lru_cache(maxsize=16)  # engines of one width share it
def _sorted(
    placement: Placement, tile_chunks: int, slot_weights: int
) -> tuple[Integers, Integers, dict[str, Integers]]:
    """The voters of all placed specialists, run after run; where each run starts among them; and the runs' headers."""
    keys = np.concatenate([_keys(each, tile_chunks, slot_weights) for each in placement.specialists], axis=1)
    keys = keys.astype(np.min_scalar_type(keys.max(initial=0)))  # narrow numbers get a radix sort
    order = np.lexsort(keys)
    starts = _run_starts(keys.take(order, axis=1))
    headers = dict(zip(_FIELDS, keys[:, order[starts]].astype(np.int64), strict=True))
    return order, starts, headers | {"clauses": np.diff(starts, append=len(order)) - 1}


def _keys(placed: Placed, tile_chunks: int, slot_weights: int) -> Integers:
    """(fields, voters): what each one's header must hold."""
    voters, owners = placed.voters, placed.voters.specialist.owners
    tiles, tail_chunks = np.divmod(voters.rows * placed.row_chunks - 1, tile_chunks)
    slot = 0 if owners is None else owners[voters.chosen] // slot_weights
    fields = (tiles, tail_chunks, placed.row_chunks - 1, voters.columns - 1, placed.page, slot, owners is None)
    return np.stack(np.broadcast_arrays(np.maximum(voters.lengths, LEAST_LITERALS) - 1, *fields), dtype=np.int64)


def _run_starts(sorted_keys: Integers) -> Integers:
    changes = (sorted_keys != np.roll(sorted_keys, 1, axis=1)).any(0)
    places = np.arange(sorted_keys.shape[1])
    return np.flatnonzero((places - np.maximum.accumulate(places * changes)) % MAX_RUN == 0)


def _deal(cycles: Integers, words: Integers, units: int) -> Integers:
    """Gives each run, the largest first, to the unit with the least so far. Time and memory count alike."""
    owners = np.zeros(len(cycles), np.int64)
    if units > 1:
        sizes = cycles * words.sum() + words * cycles.sum()
        loads = [(0, unit) for unit in range(units)]
        for run in np.argsort(-sizes, kind="stable").tolist():
            load, unit = loads[0]
            owners[run] = unit
            heapq.heapreplace(loads, (load + int(sizes[run]), unit))
    return owners
