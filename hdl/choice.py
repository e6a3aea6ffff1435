"""Picks the core and its width for a board, from the cost model alone."""

from typing import Any

from clausewright import ClausewrightError, Composite

from .advice import refusal
from .boards import Board, find_board
from .request import Choice, Request
from .shapes import shape_for


def choose(model: Composite, board: str | Board, **options: Any) -> Choice:
    """A wired core if one fits and gives `min_rate` images a second, and else the quickest engine that does.

    The `options` are the fields of `Request`. If there is no such core, the error says what is short, and what would
    fit.
    """
    request = Request(find_board(board), **options)
    if len(request.cores) == 1:
        shape_for(model, request.cores[0], request.width)  # a fault of the width or the views is not one of size
    if choice := request.best(model):
        return choice
    raise ClausewrightError(refusal(model, request))


def fits(model: Composite, board: str | Board, **options: Any) -> Choice | None:
    """As `choose`, but None where that would refuse the model."""
    return Request(find_board(board), **options).best(model)
