"""Where `scoring.py` finds a patch's features, and where it counts them."""

from functools import lru_cache

import numpy as np

from clausewright import Geometry
from clausewright.arrays import Bytes
from clausewright.transposition import transposed

from .scoring import PIECE, Reading

_PIECE_BITS = 8 * PIECE


def _sizes(geometry: Geometry) -> tuple[int, int, int]:
    """The bytes of a pixel, the pieces of a patch's row, and the pieces of its position."""
    pixel_bytes = -(-geometry.planes // 8)
    return pixel_bytes, -(-geometry.window_width * pixel_bytes // PIECE), -(-geometry.position_features // _PIECE_BITS)


def slot_bytes(geometry: Geometry) -> int:
    """For the OR and the AND of some patches."""
    _, row_pieces, position_pieces = _sizes(geometry)
    return 2 * PIECE * (geometry.window_height * row_pieces + position_pieces)


class PatchLayout:
    """An image is a string of its bits by (row, column, plane), where each pixel starts a byte."""

    def __init__(self, geometry: Geometry) -> None:
        pixel_bytes, row_pieces, position_pieces = _sizes(geometry)
        rows, columns = geometry.patch_rows, geometry.patch_columns
        y, x, plane = np.ogrid[: geometry.height, : geometry.width, : 8 * pixel_bytes]
        self.order = ((y * geometry.planes + np.minimum(plane, geometry.planes - 1)) * geometry.width + x).ravel()

        row, column, plane = np.ogrid[: geometry.window_height, : geometry.window_width, : geometry.planes]
        pieces = (row.reshape(-1, 1) * geometry.width * pixel_bytes + PIECE * np.arange(row_pieces)).ravel()
        past = np.zeros((rows + columns, position_pieces * _PIECE_BITS), np.bool_)
        past[:rows, : rows - 1] = np.tri(rows, rows - 1, -1)
        past[rows:, rows - 1 : rows + columns - 2] = np.tri(columns, columns - 1, -1)
        self.reading = Reading(pieces, pixel_bytes, *np.split(np.packbits(past, 1, "little"), [rows]))

        pixels = (row * row_pieces * _PIECE_BITS + column * 8 * pixel_bytes + plane).ravel()
        bits = np.concatenate([pixels, len(pieces) * _PIECE_BITS + np.arange(geometry.position_features)])
        words = slot_bytes(geometry) // 4
        self.counts = (bits & 31) * words + (bits >> 5) + np.array([[0], [words // 2]])
        """Where `read_counters` puts the OR of each pixel and then position feature, and where their AND."""

    def strings(self, sliced: Bytes) -> Bytes:
        return transposed(sliced, self.order)


patch_layout = lru_cache(maxsize=64)(PatchLayout)
