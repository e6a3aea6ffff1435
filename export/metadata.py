"""Tells whether two models are the same, so that an export can be traced to its model."""

import hashlib
import re

import msgspec
import numpy as np

from clausewright import Composite
from clausewright.errors import require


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


# MERGED names: The name that starts every file and identifier of an export, in C and in Verilog.
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")


def check_name(name: str) -> None:
    require(
        NAME.fullmatch(name), f"the name is {name!r}; use a letter, and then up to 39 letters, digits and underscores"
    )


# MERGED readable_json: The JSON files that describe an export.
def readable_json(content: object) -> bytes:
    """Indented, and the same from run to run. NumPy's integers count as integers."""
    return msgspec.json.format(msgspec.json.encode(content, enc_hook=int, order="deterministic")) + b"\n"
