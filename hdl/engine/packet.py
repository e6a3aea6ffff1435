"""Compiles a model into the packet that loads it into an engine.

The planes that the clauses read are placed in the plane memory. The clauses are then sorted into runs that share a
header, the runs are divided among the clause units, and each unit's words are written out.
"""

import heapq
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from amaranth.lib import data
from msgspec.structs import replace

from clausewright import Composite, Specialist
from clausewright.arrays import Integers, describe_shape
from clausewright.errors import require
from clausewright.export.masks import signed_width
from clausewright.specialist import PixelLiterals
from clausewright.views.graph import Map

from ..argmax import slack_for
from ..link.protocol import CHECKSUM_BYTES, with_checksum
from .clause_unit import LEAST_LITERALS
from .compiler import CHUNK, ViewPasses, levels_of, operations_of, without_levels
from .config import MAX_RUN, EngineConfig, capture_id
from .memory import WORD_LATENCY


class VotingClauses:
    """The clauses of a specialist that have literals and can change a sum."""

    def __init__(self, specialist: Specialist) -> None:
        self.specialist, clauses = specialist, specialist.clauses
        voting = specialist.voting
        self.always = np.flatnonzero(voting & (clauses.lengths == 0))
        self.chosen = np.flatnonzero(voting & (clauses.lengths > 0))
        self.lengths = clauses.lengths[self.chosen]
        self.top, bottom, self.left, right = clauses.boxes[self.chosen].astype(np.int64).T
        self.rows, self.columns = bottom - self.top, right - self.left

    @cached_property
    def literals(self) -> PixelLiterals:
        return self.specialist.clauses.decoded(self.chosen)

    @cached_property
    def literal_clauses(self) -> Integers:
        return np.repeat(np.arange(len(self.chosen)), self.lengths)

    @cached_property
    def weight_bits(self) -> int:
        return signed_width(self.specialist.scaled_weights(self.chosen))


@dataclass(frozen=True, eq=False)
class PlacedSpecialist:
    """A specialist's voting clauses, and where its view's planes lie in the plane memory."""

    voters: VotingClauses
    row_chunks: int
    page: int
    planes: Integers
    """The first chunk of each of the view's planes, counted from `page`."""

    def literal_words(self, *, streaming: bool) -> Integers:
        """For each literal, its bit's address at the top-left patch of the box, above a bit that negates it.

        For a streaming engine it is the address alone, and each clause's negated literals come last.
        """
        voters, literals = self.voters, self.voters.literals
        row, column = (np.repeat(corner, voters.lengths) for corner in (voters.top, voters.left))
        chunk = self.planes[literals.plane] + (row + literals.row) * self.row_chunks
        addresses = chunk * CHUNK + column + literals.column
        if streaming:
            return addresses[np.argsort(2 * voters.literal_clauses + literals.negated, kind="stable")]
        return addresses << 1 | literals.negated


class Placement:
    """Decides which planes a model needs, and where each lies in the plane memory.

    A literal's address spans one page. Views share a page, and equal planes in it, for as long as they fit.
    """

    def __init__(self, model: Composite, passes: ViewPasses, page_chunks: int) -> None:
        self.levels: dict[Map, list[tuple[int, int]]] = {each: [] for each in passes.compared}
        """For each map, the level and the first chunk of each plane."""
        self.specialists: list[PlacedSpecialist] = []
        self.chunks = 0
        self._passes, self._page, self._page_chunks = passes, 0, page_chunks
        self._in_page: dict[tuple[Map, int], int] = {}
        sharing: dict[tuple[tuple[Map, int], ...], list[VotingClauses]] = {}
        for voters in voting_clauses(model):
            sharing.setdefault(self._planes_of(voters.specialist), []).append(voters)
        for planes in sorted(sharing, key=lambda planes: planes[0][0].block):
            self._place(planes, sharing[planes])

    def _planes_of(self, specialist: Specialist) -> tuple[tuple[Map, int], ...]:
        operations = operations_of(specialist)
        sources = self._passes.sources[without_levels(operations)]
        levels = levels_of(operations, len(self._passes.pixels))
        return tuple(
            (each, min(max(level, each.bounds[0]), each.bounds[1] + 1))
            for each, level in zip(sources, levels, strict=True)
        )

    def _place(self, planes: tuple[tuple[Map, int], ...], sharers: list[VotingClauses]) -> None:
        passes, first_map = self._passes, planes[0][0]
        read = np.bincount(np.concatenate([voters.literals.plane for voters in sharers]))
        used, size = [planes[index] for index in np.flatnonzero(read)], passes.plane_chunks(first_map)
        if self.chunks + size * len(set(used) - set(self._in_page)) > self._page + self._page_chunks:
            self._page, self._in_page = self.chunks, {}
        for source, level in used:
            if (source, level) not in self._in_page:
                self._in_page[source, level] = self.chunks - self._page
                self.levels[source].append((level, self.chunks))
                self.chunks += size
        starts = np.array([self._in_page.get(plane, 0) for plane in planes])
        self.specialists += [
            PlacedSpecialist(voters, passes.row_chunks(first_map), self._page, starts) for voters in sharers
        ]


@lru_cache(maxsize=2)
def voting_clauses(model: Composite) -> list[VotingClauses]:
    return [VotingClauses(specialist) for specialist in model.specialists]


_placement_for = lru_cache(maxsize=2)(Placement)


_FIELDS = ("literals", "tiles", "tail_chunks", "row_chunks", "columns", "page", "slot", "shared", "negated")


class ClauseRuns:
    """A model's clauses, sorted into runs and divided among the clause units.

    Each unit's words are a run for the biases and then its own runs. The level entries come before unit 0's.
    """

    def __init__(self, model: Composite, engine: EngineConfig) -> None:
        self._engine = engine
        self.placement = _placement_for(model, engine.passes, engine.page_chunks)
        self.order, self.starts, self.headers = _sorted(
            self.placement, engine.tile_chunks, engine.slot_weights, engine.streaming
        )
        digits = -(-engine.sum_bits // engine.weight_bits)
        self.bias_header = {"clauses": digits - 1, "literals": LEAST_LITERALS - 1, "tiles": 0, "shared": 1, "bias": 1}
        """Each of its clauses has one digit of the biases."""
        cycles, words = self._cycles_and_words(self.headers)
        self.owners = _balance(cycles, words, engine.units)
        bias_cycles, bias_words = self._cycles_and_words(
            {name: np.array(value) for name, value in self.bias_header.items()}
        )
        self.cycles = int(np.bincount(self.owners, cycles, engine.units).max() + bias_cycles)
        """The clocks of the unit that takes longest."""
        unit_words = np.bincount(self.owners, words, engine.units) + bias_words
        entries = sum(len(levels) + 1 for levels in self.placement.levels.values())
        unit_words[0] += entries * engine.words_for(engine.level_entry.size)
        self.rows = -(-int(unit_words.max()) // engine.unit_banks)

    def _cycles_and_words(self, headers: dict[str, Integers]) -> tuple[Integers, Integers]:
        engine = self._engine
        clauses, literals, tiles = (headers[name] + 1 for name in ("clauses", "literals", "tiles"))
        weights = np.where(headers["shared"], engine.slots, 1) * engine.slot_words
        header = engine.words_for(engine.run_header.size)
        cycles = header + WORD_LATENCY + 1 + clauses * (literals * tiles + weights)
        return cycles, header + clauses * (literals + weights)


def runs_for(model: Composite, engine: EngineConfig) -> ClauseRuns:
    """The cached runs. Engines that differ only in their lanes and depth share them."""
    return _runs(model, replace(engine, lanes=1, depth=0))


_runs = lru_cache(maxsize=64)(ClauseRuns)


@lru_cache(maxsize=16)  # engines of one width share it
def _sorted(
    placement: Placement, tile_chunks: int, slot_weights: int, streaming: bool
) -> tuple[Integers, Integers, dict[str, Integers]]:
    """Returns the order of all voting clauses, where each run starts in that order, and the runs' headers."""
    keys = np.concatenate([_keys(each, tile_chunks, slot_weights, streaming) for each in placement.specialists], axis=1)
    keys = keys.astype(np.min_scalar_type(keys.max(initial=0)))  # narrow numbers get a radix sort
    order = np.lexsort(keys)
    starts = _run_starts(keys.take(order, axis=1))
    headers = dict(zip(_FIELDS[: len(keys)], keys[:, order[starts]].astype(np.int64), strict=True))
    return order, starts, headers | {"clauses": np.diff(starts, append=len(order)) - 1}


def _keys(placed: PlacedSpecialist, tile_chunks: int, slot_weights: int, streaming: bool) -> Integers:
    """The header fields that each clause needs, as an array of (fields, clauses)."""
    voters, owners = placed.voters, placed.voters.specialist.owners
    tiles, tail_chunks = np.divmod(voters.rows * placed.row_chunks - 1, tile_chunks)
    slot = 0 if owners is None else owners[voters.chosen] // slot_weights
    lengths = np.maximum(voters.lengths, LEAST_LITERALS)
    fields = [tiles, tail_chunks, placed.row_chunks - 1, voters.columns - 1, placed.page, slot, owners is None]
    if streaming:
        negated = np.bincount(voters.literal_clauses[voters.literals.negated != 0], minlength=len(lengths))
        fields.append(np.where(negated, negated + lengths - voters.lengths, 0))  # the last literal is what repeats
    return np.stack(np.broadcast_arrays(lengths - 1, *fields), dtype=np.int64)


def _run_starts(sorted_keys: Integers) -> Integers:
    changes = (sorted_keys != np.roll(sorted_keys, 1, axis=1)).any(0)
    places = np.arange(sorted_keys.shape[1])
    return np.flatnonzero((places - np.maximum.accumulate(places * changes)) % MAX_RUN == 0)


def _balance(cycles: Integers, words: Integers, units: int) -> Integers:
    """Gives each run, the largest first, to the least loaded unit. Time and memory count alike."""
    owners = np.zeros(len(cycles), np.int64)
    if units > 1:
        sizes = cycles * words.sum() + words * cycles.sum()
        loads = [(0, unit) for unit in range(units)]
        for run in np.argsort(-sizes, kind="stable").tolist():
            load, unit = loads[0]
            owners[run] = unit
            heapq.heapreplace(loads, (load + int(sizes[run]), unit))
    return owners


MAGIC = b"CWEN"
HEADER = struct.Struct("<4s4sI")
"""The magic, the engine's digest, and the number of rows less one."""


def model_id(packet: bytes) -> int:
    """Returns the number that an engine shows on its port `model_id` once it has accepted `packet`."""
    return int.from_bytes(packet[-CHECKSUM_BYTES:], "little")


def check_views(model: Composite, engine: EngineConfig) -> None:
    """Raises an error unless the engine was made for the model's images, classes, capture, margin and views."""
    advice = "build an engine for this model"
    require(
        (model.image_shape, model.classes) == (engine.image_shape, engine.classes),
        f"the model has {model.classes} classes and {describe_shape(model.image_shape)} images, and the engine has "
        f"{engine.classes} and {describe_shape(engine.image_shape)}; {advice}",
    )
    takes = model.capture.describe() if model.capture else "plain images"
    made_for = "another camera or other readings" if model.capture else "a camera or readings"
    require(
        capture_id(model.capture) == engine.capture,
        f"the model takes {takes}, and the engine was made for {made_for if engine.capture else 'plain images'}; "
        f"{advice}",
    )
    require(
        engine.unsure or not model.margin,
        f"the model has a margin of {model.margin:,}, and the engine was made for a model with none; {advice}",
    )
    others = [each.name for each in model.specialists if without_levels(operations_of(each)) not in engine.views]
    require(
        not others,
        f"the engine was made for other views: it lacks those of specialist {', '.join(map(repr, others))}; {advice}",
    )


def _check_size(model: Composite, engine: EngineConfig) -> None:
    voters, runs = voting_clauses(model), runs_for(model, engine)
    row_bytes = engine.row_bytes
    fitting = model.clause_count * max(engine.model_rows, 0) // runs.rows
    longest = max(int(each.lengths.max(initial=0)) for each in voters)
    for what, needed, held, fix in (
        ("bits for a weight", max(each.weight_bits for each in voters), engine.weight_bits, "smaller weights"),
        ("bits for a class sum", signed_width(model.sum_bounds), engine.sum_bits, "smaller weights"),
        ("literals in a clause", longest, 1 << engine.length_bits, "shorter clauses"),
        ("bytes of memory", runs.rows * row_bytes, engine.model_rows * row_bytes, f"about {fitting:,} clauses"),
        ("chunks of planes", runs.placement.chunks, engine.plane_chunks, "fewer sets of levels"),
    ):
        require(
            needed <= held,
            f"the model is too large for the engine: it needs {needed:,} {what}, and there is room for {held:,}; "
            f"use {fix}, or build an engine for this model",
        )


def pack(model: Composite, engine: EngineConfig) -> bytes:
    check_views(model, engine)
    _check_size(model, engine)
    runs = runs_for(model, engine)
    words = np.zeros((engine.units, runs.rows * engine.unit_banks), f"<u{engine.word_bits // 8}")
    writer = _Writer(model, engine, runs)
    for unit, own in enumerate(words):
        filled = np.concatenate(list(writer.unit_words(unit)))
        own[: len(filled)] = filled
    body = words.reshape(engine.units, runs.rows, -1).transpose(1, 0, 2).tobytes()
    if engine.unsure:
        body = slack_for(int(model.margin), engine.sum_bits).to_bytes(engine.slack_bytes, "little", signed=True) + body
    return with_checksum(with_checksum(HEADER.pack(MAGIC, engine.digest, runs.rows - 1)) + body)


class _Writer:
    def __init__(self, model: Composite, engine: EngineConfig, runs: ClauseRuns) -> None:
        self._engine, self._runs = engine, runs
        voters = [each.voters for each in runs.placement.specialists]
        self._literals = np.concatenate(
            [each.literal_words(streaming=engine.streaming) for each in runs.placement.specialists]
        )
        self._first_literals = np.cumsum(np.concatenate([[0], *(each.lengths for each in voters)]))
        self._slots = self._slot_words(
            np.concatenate([each.specialist.class_weights(model.classes, each.chosen) for each in voters])
        )
        self._bias = np.array(model.bias) + sum(
            each.specialist.class_weights(model.classes, each.always).sum(0) for each in voters
        )

    def unit_words(self, unit: int) -> Iterator[Integers]:
        engine, runs = self._engine, self._runs
        for levels in runs.placement.levels.values() if unit == 0 else ():
            for level, chunk in levels:
                yield self._record(engine.level_entry, {"valid": 1, "chunk": chunk, "level": level})
            yield self._record(engine.level_entry, {})
        own = np.flatnonzero(runs.owners == unit)
        yield self._record(engine.run_header, runs.bias_header | {"last": int(not len(own))})
        for digit in self._slot_words(self._digits(self._bias * (unit == 0))):
            yield np.append([0] * LEAST_LITERALS, digit)  # any literals will do
        for run in own:
            header = {name: int(values[run]) for name, values in runs.headers.items()}
            yield self._record(engine.run_header, header | {"last": int(run == own[-1])})
            clauses = runs.order[runs.starts[run] :][: header["clauses"] + 1]
            first, stop = self._first_literals[clauses, None], self._first_literals[clauses + 1, None]
            literals = self._literals[np.minimum(first + np.arange(header["literals"] + 1), stop - 1)]
            slots = self._slots[clauses] if header["shared"] else self._slots[clauses, header["slot"]]
            yield np.hstack([literals, slots.reshape(len(clauses), -1)]).ravel()

    def _digits(self, bias: Integers) -> Integers:
        """(digits, classes): signed digits of a weight's width, the highest first."""
        base, rest, digits = 1 << self._engine.weight_bits, bias.astype(object), []
        for _ in range(self._runs.bias_header["clauses"] + 1):
            digits.append((rest + base // 2) % base - base // 2)
            rest = (rest - digits[-1]) // base
        return np.array(digits[::-1], np.int64)

    def _slot_words(self, weights: Integers) -> Integers:
        """(clauses, classes) to (clauses, slots, words)."""
        engine = self._engine
        padded = np.pad(weights, ((0, 0), (0, -engine.classes % engine.slot_weights)))
        fields = padded.reshape(-1, engine.slots, engine.slot_weights).astype(np.uint64) & (1 << engine.weight_bits) - 1
        slots = (fields << engine.weight_bits * np.arange(engine.slot_weights, dtype=np.uint64)).sum(2, keepdims=True)
        words = slots >> engine.word_bits * np.arange(engine.slot_words, dtype=np.uint64)
        return (words & (1 << engine.word_bits) - 1).astype(np.int64)

    def _record(self, layout: data.StructLayout, fields: dict[str, int]) -> Integers:
        bits, size = layout.const(fields).as_bits(), self._engine.word_bits
        return np.array([bits >> start & (1 << size) - 1 for start in range(0, layout.size, size)], np.int64)
