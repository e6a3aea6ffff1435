"""Reads the beats that a core gave in a simulation."""

import numpy as np

from clausewright.arrays import Integers
from clausewright.errors import require
from clausewright.hdl.ports import REFUSALS, Ports, Verdict

from .bench import BenchResult


def decode_results(outcome: BenchResult, ports: Ports, images: int) -> tuple[Integers, Integers]:
    """Each image's class sums and class, from results that are all there and properly framed."""
    given, due = len(outcome.beats), images * ports.classes
    require(outcome.fault is None, f"the design {outcome.fault}, after {given:,} of {due:,} class sums")
    refusal = REFUSALS.get(Verdict(outcome.verdict)) if outcome.verdict else None
    require(refusal is None, f"the engine refused the model as {refusal}; export it again")
    require(given >= due, f"the design deadlocked or lost results: it gave {given:,} of {due:,} class sums")
    require(given == due, f"the design gave more than the {due:,} class sums that were due")
    beats = np.array(outcome.beats, object).reshape(images, ports.classes)
    sums, best, last = ((beats >> field.offset & (1 << field.width) - 1) for _, field in ports.result)
    require(
        (last == (np.arange(ports.classes) == ports.classes - 1)).all(),
        "the design did not mark the last class sum of each image, and only that, as last",
    )
    sign = 1 << ports.sum_bits - 1
    return ((sums ^ sign) - sign).astype(np.int64), best[:, -1].astype(np.int64)
