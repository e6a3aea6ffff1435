"""A compression part of the way through, on disk."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from clausewright.container import FileFormat
from clausewright.errors import require

from .bank import NO_LITERAL, Bank, Banks, clause_count
from .refit import Fit
from .sizes import SizePoint

_LARGEST = 2.0**40  # far above any real figure, and far below those that overflow


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    run: str
    steps: int
    error: float
    unit: float
    sizes: list[SizePoint]

    def __post_init__(self) -> None:
        require(
            0 <= self.error <= _LARGEST
            and (self.unit == 0 or 1 / _LARGEST <= self.unit <= _LARGEST)
            and all(point.is_possible for point in self.sizes),
            "it has a figure that cannot be",
        )


COMPRESSION_FORMAT = FileFormat("compression", 1, _Header)


def banks_digest(banks: Banks) -> str:
    digest = hashlib.sha256(msgspec.json.encode([(bank.view, bank.geometry) for bank in banks], order="sorted"))
    for bank in banks:
        for array in (bank.lengths, bank.literals, bank.boxes, bank.weights):
            digest.update(np.ascontiguousarray(array, "<i8").data)
    return digest.hexdigest()


def save(path: Path, steps: int, fit: Fit, sizes: list[SizePoint]) -> None:
    arrays = {f"{index}.{name}": array for index, bank in enumerate(fit.banks) for name, array in bank.rows().items()}
    COMPRESSION_FORMAT.write(
        path, _Header(path.stem, steps, fit.error, fit.unit, sizes), {**arrays, "centre": fit.centre}
    )


def load(path: Path, start: Fit, steps: int) -> tuple[int, Fit, list[SizePoint]]:
    """How many of the `steps` are done, where they led from `start`, and the curve so far."""
    with COMPRESSION_FORMAT.read(path) as (header, arrays):
        banks = [
            bank.with_rows({name: arrays[f"{index}.{name}"] for name in bank.rows()})
            for index, bank in enumerate(start.banks)
        ]
        require(all(bank.literals.ndim == bank.boxes.ndim == 2 for bank in banks), "an array has the wrong shape")
        pairs = [(arrays["centre"][None], start.centre[None], 1)]
        for bank, first in zip(banks, start.banks, strict=True):
            like = first.blank(0).with_width(bank.literals.shape[-1]).rows()
            pairs += [(array, like[name], len(bank)) for name, array in bank.rows().items()]
        require(
            header.run == path.stem
            and all(
                found.dtype == like.dtype and found.shape == (rows, *like.shape[1:]) for found, like, rows in pairs
            ),
            "it belongs to another compression; delete it",
        )
        require(
            1 <= header.steps <= steps and clause_count(banks) and _within(arrays["centre"], -_LARGEST, _LARGEST),
            "it has a figure that cannot be",
        )
        for bank in banks:
            _check_bank(bank)
    return header.steps, Fit(banks, arrays["centre"], header.error, header.unit), header.sizes


def _check_bank(bank: Bank) -> None:
    """The kernels index with its rows unchecked."""
    filled = bank.literals != NO_LITERAL
    require(filled.shape[1] and not (filled[:, 1:] > filled[:, :-1]).any(), "a clause's literals have a gap")
    require(
        _within(bank.weights, -_LARGEST, _LARGEST) and _within(bank.variances, 0, _LARGEST),
        "it has a weight that cannot be",
    )
    if len(bank):
        bank.clauses()  # which checks the literals and the boxes


def _within(values: NDArray[Any], least: float, most: float) -> bool:
    """NaN is not."""
    return bool(((least <= values) & (values <= most)).all())
