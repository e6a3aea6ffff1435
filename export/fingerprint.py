"""Tells whether two models are the same, so that an export can be traced to its model."""

import hashlib

import msgspec
import numpy as np

from clausewright import Composite


def fingerprint(model: Composite) -> str:
    """The SHA-256 of the classes and of all that decides a class sum or an answer. Training settings are left out."""
    digest = hashlib.sha256(msgspec.json.encode([model.image_shape, model.class_names, model.bias]))
    if model.capture or model.margin:
        digest.update(msgspec.json.encode([model.capture, model.margin]))
    for specialist in model.specialists:
        clauses = specialist.clauses
        arrays = [clauses.starts, clauses.literals, clauses.boxes, specialist.weights]
        if specialist.owners is not None:
            arrays.append(specialist.owners)
        header = [specialist.view, clauses.geometry, specialist.multiplier, [a.shape for a in arrays]]
        digest.update(msgspec.json.encode(header, enc_hook=int, order="deterministic"))
        for array in arrays:
            digest.update(np.ascontiguousarray(array, "<i8").data)
    return digest.hexdigest()
