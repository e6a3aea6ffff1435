"""Histograms of oriented gradients, as OpenCV 4's `HOGDescriptor` defines them.

A pixel's share in a cell is a product of a vertical and a horizontal weight, so each axis is summed once for
all the blocks that overlap on it. Every sum is in float32 and in a fixed order, whatever the vector width.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bits, Integers, Maps, Planes
from ..errors import require
from ..limits import MAX_IMAGE_SIDE, MAX_VIEW_BITS
from ..simd import inlined, kernel

Floats = NDArray[np.float32]

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
# L2-Hys: divide a block by its length plus a damping for each value, clip it, and divide by its new length.
_DAMPING, _CLIP, _EPSILON = np.float32(0.1), np.float32(0.2), np.float32(1e-3)
# OpenCV's arctangent on [0, 1] has these coefficients for x, x³, x⁵ and x⁷. Here they give turns.
_ATAN1, _ATAN3, _ATAN5, _ATAN7 = (
    np.float32(coefficient / math.tau)
    for coefficient in (0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128)
)


class _Axis(NamedTuple):
    """How blocks tile one side of the image. On a short side, cells and blocks shrink to fit."""

    cell: int
    cells: int
    blocks: int

    @staticmethod
    def fit(side: int, cell: int, block_cells: int) -> "_Axis":
        cell = min(cell, side)
        cells = min(block_cells, side // cell)
        return _Axis(cell, cells, side // cell - cells + 1)


@lru_cache(maxsize=16)
def _weights(axis: _Axis, sigma: float) -> Floats:
    """(cells, pixels of a block): linear interpolation between cell centres, under a Gaussian."""
    pixels = np.arange(axis.cell * axis.cells)
    shares = 1 - abs((pixels + 0.5) / axis.cell - 0.5 - np.arange(axis.cells)[:, None])
    # NumPy's own exp differs with the CPU's vector instructions.
    window = [math.exp(-((pixel - len(pixels) / 2) ** 2) / (2 * sigma**2)) for pixel in pixels]
    return (np.maximum(shares, 0) * window).astype(np.float32)


def hog_bits(maps: Maps, cell: int, block_cells: int, bins: int, level: float) -> Planes:
    """Planes whose bits, read by (row, column, plane), are in OpenCV's order."""
    count, _, height, width = maps.shape
    down, across = (_Axis.fit(side, cell, block_cells) for side in (height, width))
    blocks, cells = across.blocks * down.blocks, across.cells * down.cells
    require(
        blocks * cells * bins <= MAX_VIEW_BITS,
        f"view 'hog' makes {blocks * cells * bins:,} bits of a {height}×{width} image, and "
        f"{MAX_VIEW_BITS:,} are allowed; use a larger cell",
    )
    sigma = (down.cell * down.cells + across.cell * across.cells) / 8
    column = down.blocks * down.cells * bins
    bits = np.empty((count, bins, blocks, cells), np.bool_)
    _hog(
        maps,
        _weights(down, sigma),
        _weights(across, sigma),
        np.float32(level),
        np.zeros((4, (height + 2) * (width + 2)), np.float32),
        np.zeros((height + 2) * (width + 2), np.int32),
        np.empty((across.cell * (across.blocks + across.cells - 1), column), np.float32),
        np.empty((across.cells + 1, column), np.float32),
        bits,
    )
    if blocks <= MAX_IMAGE_SIDE:
        return bits
    # Too many blocks for a row each: lay them out as a grid, and let the cells join the planes.
    return bits.transpose(0, 3, 1, 2).reshape(count, cells * bins, across.blocks, down.blocks)


@inlined
def _mirrored(index: int, size: int) -> int:
    """`index`, from −1 to `size`, reflected about the border pixel."""
    return max(size - 1 - abs(size - 1 - abs(index)), 0)


@inlined
def _strongest_gradient(image: Maps, roots: Floats, dx: Floats, dy: Floats, energy: Floats) -> None:
    """Each pixel's gradient in its steepest channel, after gamma correction. Rows are width + 2 apart."""
    channels, height, width = image.shape
    pitch = width + 2
    left, right, above, below = roots[pitch:], roots[pitch + 2 :], roots[1:], roots[2 * pitch + 1 :]
    for at in range(len(energy)):
        energy[at] = -_ONE
    for channel in range(channels):
        for y in range(height + 2):
            pixels, row = image[channel, _mirrored(y - 1, height)], roots[y * pitch :]
            for x in range(width):
                row[x + 1] = np.sqrt(np.float32(pixels[x]))
            row[0], row[width + 1] = row[1 + _mirrored(-1, width)], row[1 + _mirrored(width, width)]
        for at in range(height * pitch - 2):
            across, down = right[at] - left[at], below[at] - above[at]
            square = across * across + down * down
            if square > energy[at]:
                dx[at], dy[at], energy[at] = across, down, square


@inlined
def _share_between_bins(dx: Floats, dy: Floats, bins: int, lower_bins: Integers) -> None:
    """Replaces each gradient with the parts of its length that go to the two nearest bins."""
    for at in range(len(dx)):
        x, y = dx[at], dy[at]
        longer, shorter = max(abs(x), abs(y)), min(abs(x), abs(y))
        ratio = shorter / (longer if longer > _ZERO else _ONE)
        square = ratio * ratio
        turns = (((_ATAN7 * square + _ATAN5) * square + _ATAN3) * square + _ATAN1) * ratio
        turns = _HALF * _HALF - turns if abs(y) > abs(x) else turns
        turns = _HALF - turns if x < _ZERO else turns
        turns = _ONE - turns if y < _ZERO else turns
        position = turns * np.float32(bins) - _HALF
        lower = np.floor(position)
        length, fraction = np.sqrt(x * x + y * y), position - lower
        dx[at], dy[at] = length * (_ONE - fraction), length * fraction
        lower_bins[at] = np.int32(lower) if lower >= _ZERO else np.int32(bins - 1)


@inlined
def _sum_down(
    lower: Floats,
    upper: Floats,
    lower_bins: Integers,
    pitch: int,
    weights: Floats,
    bins: int,
    columns: Floats,
) -> None:
    """Gives each column of pixels a histogram for every (block row, cell row)."""
    cells, span = weights.shape
    for x in range(len(columns)):
        column = columns[x]
        for at in range(len(column)):
            column[at] = _ZERO
    for block in range(columns.shape[1] // (cells * bins)):
        for cell in range(cells):
            first = np.uint64((block * cells + cell) * bins)
            for offset in range(span):
                weight, start = weights[cell, offset], (block * (span // cells) + offset) * pitch
                if weight == _ZERO:
                    continue
                row_bins, row_lower, row_upper = lower_bins[start:], lower[start:], upper[start:]
                for x in range(len(columns)):
                    low = np.uint64(row_bins[x])
                    high = np.uint64(row_bins[x] + 1 if row_bins[x] + 1 < bins else 0)
                    columns[x, first + low] += weight * row_lower[x]
                    columns[x, first + high] += weight * row_upper[x]


@inlined
def _sum_across(columns: Floats, weights: Floats, histograms: Floats) -> None:
    """The histograms of one column of blocks, a row for each column of cells."""
    for cell in range(len(weights)):
        total = histograms[cell]
        for at in range(len(total)):
            total[at] = _ZERO
        for offset in range(weights.shape[1]):
            weight, column = weights[cell, offset], columns[offset]
            if weight != _ZERO:
                for at in range(len(total)):
                    total[at] += weight * column[at]


@inlined
def _normalise(histograms: Floats, run: int, damping: float, ceiling: float, scales: Floats) -> None:
    """Divides each block, which is `run` values of every row, by its length plus `damping`."""
    for at in range(len(scales)):
        scales[at] = _ZERO
    for cell in range(len(histograms)):
        row = histograms[cell]
        for at in range(len(scales)):
            scales[at] += row[at] * row[at]
    for start in range(0, len(scales), run):
        block, square = scales[start : start + run], _ZERO
        for at in range(len(block)):
            square += block[at]
        scale = _ONE / (np.sqrt(square) + damping)
        for at in range(len(block)):
            block[at] = scale
    for cell in range(len(histograms)):
        row = histograms[cell]
        for at in range(len(scales)):
            row[at] = min(row[at] * scales[at], ceiling)


@kernel
def _hog(
    maps: Maps,
    down_weights: Floats,
    across_weights: Floats,
    level: float,
    pixel_scratch: Floats,
    lower_bins: Integers,
    columns: Floats,
    block_scratch: Floats,
    bits: Bits,
) -> None:
    count, bins, blocks, cells = bits.shape
    cells_down, cells_across = len(down_weights), len(across_weights)
    roots, dx, dy, energy = pixel_scratch[0], pixel_scratch[1], pixel_scratch[2], pixel_scratch[3]
    histograms, scales = block_scratch[:cells_across], block_scratch[cells_across]
    run, stride = cells_down * bins, across_weights.shape[1] // cells_across
    blocks_down = len(scales) // run
    for index in range(count):
        _strongest_gradient(maps[index], roots, dx, dy, energy)
        _share_between_bins(dx, dy, bins, lower_bins)
        _sum_down(dx, dy, lower_bins, maps.shape[3] + 2, down_weights, bins, columns)
        for block_x in range(blocks // blocks_down):
            _sum_across(columns[block_x * stride :], across_weights, histograms)
            _normalise(histograms, run, np.float32(cells * bins) * _DAMPING, _CLIP, scales)
            _normalise(histograms, run, _EPSILON, _ONE, scales)
            for block_y in range(blocks_down):
                for cell_x in range(cells_across):
                    for cell_y in range(cells_down):
                        values = histograms[cell_x, block_y * run + cell_y * bins :]
                        cell_bits = bits[index, :, block_x * blocks_down + block_y, cell_x * cells_down + cell_y]
                        for direction in range(bins):
                            cell_bits[direction] = values[direction] >= level
