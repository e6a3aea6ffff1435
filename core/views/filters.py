"""Computes a `Stencil`."""

import numpy as np

from ..arrays import Integers, Maps
from ..simd import inlined, kernel


def separable_filter(maps: Maps, vertical: tuple[int, ...], horizontal: tuple[int, ...], centre: int) -> Maps:
    """In 32 bits, which `StreamingView` has shown to be enough."""
    height, width = maps.shape[2:]
    flat = np.ascontiguousarray(maps).reshape(-1, height, width)
    padded = np.empty((height + len(vertical) - 1, width + len(horizontal) - 1), np.int32)
    scratch = np.empty((2, height * padded.shape[1]), np.int32)
    filtered = np.empty(flat.shape, np.int32)
    taps = np.array(vertical, np.int32), np.array(horizontal, np.int32)
    _filter(flat, *taps, np.int32(centre), padded, padded.reshape(-1), scratch, filtered)
    return filtered.reshape(maps.shape)


@inlined
def _weighted_sum(source: Integers, taps: Integers, step: int, total: Integers) -> None:
    for at in range(len(total)):
        total[at] = 0
    for index in range(len(taps)):
        tap, shifted = taps[index], source[index * step :]
        for at in range(len(total)):
            total[at] += tap * shifted[at]


@kernel
def _filter(
    maps: Maps,
    vertical: Integers,
    horizontal: Integers,
    centre: int,
    padded: Integers,
    padded_run: Integers,
    scratch: Integers,
    filtered: Maps,
) -> None:
    count, height, width = maps.shape
    top, left, pitch = len(vertical) // 2, len(horizontal) // 2, padded.shape[1]
    for index in range(count):
        for y in range(len(padded)):
            source, row = maps[index, min(max(y - top, 0), height - 1)], padded[y]
            inside, right = row[left:], row[left + width :]
            for x in range(width):
                inside[x] = source[x]
            for x in range(left):
                row[x], right[x] = source[0], source[width - 1]
        # Both passes treat the padded map as one long row, which fills vectors however narrow the map is.
        _weighted_sum(padded_run, vertical, pitch, scratch[0])
        _weighted_sum(scratch[0], horizontal, 1, scratch[1, : height * pitch - 2 * left])
        for y in range(height):
            sums, pixels, row = scratch[1, y * pitch :], padded[y + top, left:], filtered[index, y]
            for x in range(width):
                row[x] = sums[x] + centre * pixels[x]
