"""A compression part of the way through, on disk."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

from clausewright.container import FileFormat
from clausewright.errors import require

from .bank import Banks
from .refit import Fit
from .sizes import SizePoint


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    run: str
    steps: int
    error: float
    unit: float
    sizes: list[SizePoint]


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


def load(path: Path, start: Fit) -> tuple[int, Fit, list[SizePoint]]:
    """The steps that are done, where they led from `start`, and the curve so far."""
    with COMPRESSION_FORMAT.read(path) as (header, arrays):
        banks = [
            bank.with_rows({name: arrays[f"{index}.{name}"] for name in bank.rows()})
            for index, bank in enumerate(start.banks)
        ]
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
    return header.steps, Fit(banks, arrays["centre"], header.error, header.unit), header.sizes
