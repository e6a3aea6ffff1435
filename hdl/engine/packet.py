"""The packet that brings a model to an engine."""

import struct
from collections.abc import Iterator

import numpy as np
from amaranth.lib import data

from clausewright import Composite
from clausewright.arrays import Integers, describe_shape
from clausewright.errors import require
from clausewright.export.words import signed_width

from ..checksum import CHECKSUM_BYTES, with_checksum
from ..votes import class_weights
from ..winner import slack_for
from .dimensions import Dimensions, capture_id
from .placement import voters_of
from .runs import Runs, runs_for
from .tally import LEAST_LITERALS
from .views import operations_of, without_levels

MAGIC = b"CWEN"
HEADER = struct.Struct("<4s4sI")
"""The magic, the engine's digest, and the number of rows less one."""


def model_id(packet: bytes) -> int:
    """What an engine shows on its port `model_id` once it has accepted `packet`."""
    return int.from_bytes(packet[-CHECKSUM_BYTES:], "little")


def check_views(model: Composite, engine: Dimensions) -> None:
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


def check_size(model: Composite, engine: Dimensions) -> None:
    voters, runs = voters_of(model), runs_for(model, engine)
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


def pack(model: Composite, engine: Dimensions) -> bytes:
    check_views(model, engine)
    check_size(model, engine)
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
    def __init__(self, model: Composite, engine: Dimensions, runs: Runs) -> None:
        self._engine, self._runs = engine, runs
        voters = [each.voters for each in runs.placement.specialists]
        self._literals = np.concatenate([each.literal_words() for each in runs.placement.specialists])
        self._first_literals = np.cumsum(np.concatenate([[0], *(each.lengths for each in voters)]))
        self._slots = self._slot_words(
            np.concatenate([class_weights(each.specialist, each.chosen, model.classes) for each in voters])
        )
        self._bias = np.array(model.bias) + sum(
            class_weights(each.specialist, each.always, model.classes).sum(0) for each in voters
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
