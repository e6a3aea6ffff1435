"""Where on an image the votes come from."""

import numpy as np

from clausewright import Clauses
from clausewright.arrays import Bits, Bytes, Integers
from clausewright.clauses import decode_literals

from .measures import Floats
from .sight import Sight

_FOR, _AGAINST = (255, 150, 20), (10, 110, 255)  # blue, green and red, near those of page.css


def cell_heat(clauses: Clauses, places: Bits, votes: Integers) -> Floats:
    """(classes, height, width) of the view. A vote is shared evenly by the clause's matches and its literals' cells."""
    geometry, count = clauses.geometry, len(clauses)
    row, column, _, _ = decode_literals(geometry, clauses.literals)
    # A clause with no literal but its box counts at its window's corner.
    bare = np.flatnonzero(clauses.lengths == 0)
    owners = np.concatenate([np.repeat(np.arange(count), clauses.lengths), bare])
    cells = np.concatenate([row * geometry.window_width + column, np.zeros_like(bare)])
    flat = places.reshape(count, -1)
    shares = (votes / (np.count_nonzero(flat, axis=1) * np.maximum(clauses.lengths, 1))[:, None]).astype(np.float32)
    heat, order = np.zeros((votes.shape[1], geometry.height, geometry.width)), np.argsort(cells, kind="stable")
    used, starts = np.unique(cells[order], return_index=True)
    for cell, users in zip(used.tolist(), np.split(owners[order], starts[1:]), strict=True):
        top, left = divmod(cell, geometry.window_width)
        added = (shares[users].T @ flat[users].astype(np.float32)).reshape(-1, *places.shape[1:])
        heat[:, top : top + geometry.patch_rows, left : left + geometry.patch_columns] += added
    return heat


def pixel_heat(heat: Floats, sight: Sight, height: int, width: int) -> Floats:
    """Spreads each cell's heat over the pixels that it reads. Cells that are not places add none."""
    if (reach := sight.reach) is None:
        return np.zeros((len(heat), height, width))

    def spread(pixels: int, cells: int, first: int, stop: int) -> Floats:
        # Past the border, the border pixel is read again.
        read = np.clip(np.arange(cells)[:, None] * sight.block + np.arange(first, stop), 0, pixels - 1)
        return np.stack([np.bincount(each, minlength=pixels) for each in read]) / (stop - first)

    return spread(height, heat.shape[1], *reach[:2]).T @ heat @ spread(width, heat.shape[2], *reach[2:])


def painted(heat: Floats) -> Bytes:
    """Blue, green, red and alpha, for heat from −1 to 1."""
    colours = np.where(heat[..., None] >= 0, _FOR, _AGAINST)
    return np.dstack([colours, np.rint(230 * np.abs(heat) ** 0.8)]).astype(np.uint8)
