"""Reads back the `masks.npz` of `write_masks`."""

import msgspec
import numpy as np

from clausewright import Clauses, Composite, Geometry, Preparation, Specialist
from clausewright.arrays import Shape
from clausewright.errors import naming, require
from clausewright.views import View

from .checks import Arrays, as_bits, as_integers

_VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class _Specialist(msgspec.Struct):
    name: str
    view: View
    geometry: Geometry
    shared_weights: bool


class _Description(msgspec.Struct):
    image_shape: Shape
    class_names: tuple[str, ...]
    specialists: list[_Specialist]
    margin: int = 0
    preparation: Preparation = Preparation()


def decode_export(arrays: Arrays) -> Composite:
    text = str(arrays["description"])
    with naming("description"):
        version = msgspec.json.decode(text, type=_Versioned).version
        require(version <= _VERSION, f"it has version {version}, and this Clausewright reads {_VERSION}; upgrade it")
        described = msgspec.json.decode(text, type=_Description)
    classes = len(described.class_names)
    multipliers = as_integers("multipliers", arrays["multipliers"], (len(described.specialists),)).tolist()
    specialists = tuple(
        _specialist(specialist, arrays, index, classes, multipliers[index])
        for index, specialist in enumerate(described.specialists)
    )
    bias = tuple(as_integers("bias", arrays["bias"], (classes,), np.int64).tolist())
    return Composite(
        described.image_shape, described.class_names, specialists, bias, described.margin, described.preparation
    )


def _specialist(described: _Specialist, arrays: Arrays, index: int, classes: int, multiplier: int) -> Specialist:
    include, weights, owners = (f"{table}_{index}" for table in ("include", "weights", "owners"))
    masks = as_bits(include, arrays[include], ("clauses", described.geometry.literals))
    shared = described.shared_weights
    return Specialist(
        described.name,
        described.view,
        Clauses.from_include(described.geometry, masks),
        as_integers(weights, arrays[weights], (len(masks), classes) if shared else (len(masks),)),
        None if shared else as_integers(owners, arrays[owners], (len(masks),)),
        multiplier,
    )
