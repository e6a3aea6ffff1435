"""Gives each clause a twin that looks for its mirror image.

The twins' sums on an image are the clauses' own on the mirrored image. Adding the two cancels much of the noise in
each, for no more training.
"""

from dataclasses import replace

import numpy as np
from msgspec import structs

from clausewright.clauses import decode_literals
from clausewright.views import Fork, Stencil, StreamingView
from clausewright.views.operations import Operations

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
    """Only a stencil tells left from right. So does a block sum that drops a column, by that one column."""
    return tuple(
        Fork(tuple(map(_mirrored, each.branches)))
        if isinstance(each, Fork)
        else structs.replace(each, horizontal=each.horizontal[::-1])
        if isinstance(each, Stencil)
        else each
        for each in operations
    )
