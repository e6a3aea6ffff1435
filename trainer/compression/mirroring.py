"""Gives each clause a twin that looks for its mirror image.

The twins' sums on an image are the clauses' own on the mirrored image. Adding the two cancels much of the noise in
each, for no more training.
"""

from dataclasses import replace
from typing import assert_never

import numpy as np
from msgspec import structs

from clausewright.clauses import decode_literals
from clausewright.views import (
    Absolute,
    BlockSum,
    Clip,
    Compare,
    Fork,
    Minimum,
    Mix,
    Quantiles,
    Scale,
    Stencil,
    StreamingView,
)
from clausewright.views.operations import Operation, Operations

from .bank import NO_LITERAL, Bank, Banks


def with_twins(banks: Banks) -> list[Bank]:
    """All of the banks' views are streaming ones."""
    names, twins = {bank.name for bank in banks}, []
    for bank in banks:
        name = f"{bank.name}-mirrored"
        while name in names:
            name += "-again"
        names.add(name)
        twins.append(replace(_twin(bank), name=name))
    return [*banks, *twins]


def _twin(bank: Bank) -> Bank:
    geometry, view = bank.geometry, bank.view
    assert isinstance(view, StreamingView)
    column = decode_literals(geometry, bank.literals).column
    moved = bank.literals + 2 * geometry.planes * (geometry.window_width - 1 - 2 * column)
    boxes = bank.boxes.copy()
    boxes[:, 2:] = geometry.patch_columns - bank.boxes[:, :1:-1]
    return replace(
        bank,
        view=StreamingView(view.name, _mirrored(view.operations)),
        literals=np.where(bank.literals == NO_LITERAL, NO_LITERAL, moved),
        boxes=boxes,
    )


def _mirrored(operations: Operations) -> Operations:
    return tuple(map(_mirror_image, operations))


def _mirror_image(operation: Operation) -> Operation:
    match operation:
        case Fork():
            return Fork(tuple(map(_mirrored, operation.branches)))
        case Stencil():
            return structs.replace(operation, horizontal=operation.horizontal[::-1])
        case BlockSum():  # where it drops columns, the twin's blocks are off by so many
            return operation
        case Mix() | Absolute() | Minimum() | Clip() | Scale() | Compare() | Quantiles():
            return operation
        case _:
            assert_never(operation)
