"""The part of a specialist that either core has to hold."""

import numpy as np

from clausewright import Clauses, Specialist
from clausewright.arrays import Bits, Integers
from clausewright.specialist import PixelLiterals, decode_literals


def chosen_literals(clauses: Clauses, chosen: Integers) -> PixelLiterals:
    """Clause after clause. `chosen` rises."""
    kept = np.repeat(np.isin(np.arange(len(clauses)), chosen), clauses.lengths)
    return decode_literals(clauses.geometry, clauses.literals[kept].astype(np.int64))


def scaled_weights(specialist: Specialist, chosen: Integers | Bits) -> Integers:
    """Times the multiplier."""
    return specialist.weights[chosen].astype(np.int64) * specialist.multiplier


def class_weights(specialist: Specialist, chosen: Integers | Bits, classes: int) -> Integers:
    """(clauses, classes): what each adds to every class sum."""
    weights, owners = scaled_weights(specialist, chosen), specialist.owners
    return weights if owners is None else weights[:, None] * (owners[chosen, None] == np.arange(classes))
