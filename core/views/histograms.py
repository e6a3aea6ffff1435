"""The kernels of the host views that use histograms: Otsu's threshold, the adaptive thermometer and HOG.

OpenCV finds Otsu's threshold for one map a call, which on small maps is mostly time spent holding the GIL.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Bits, Bytes, Floats, Integers, Maps, Planes
from ..errors import require
from ..limits import MAX_IMAGE_SIDE, MAX_VIEW_BITS
from ..simd import inlined, kernel

_VALUES = 256
_SPREADS = (0.7, 0.7, 1.4)  # standard deviations that each round keeps on either side of its mean
_LEVELS = 2 * len(_SPREADS) + 2

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
# L2-Hys: divide a block by its length plus a damping for each value, clip it, and divide by its new length.
_DAMPING, _CLIP, _EPSILON = np.float32(0.1), np.float32(0.2), np.float32(1e-3)
# OpenCV's arctangent on [0, 1] has these coefficients for x, x³, x⁵ and x⁷. Here they give turns.
_ATAN1, _ATAN3, _ATAN5, _ATAN7 = (
    np.float32(coefficient / math.tau)
    for coefficient in (0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128)
)


def otsu_thresholds(maps: Maps) -> Bytes:
    """(images, channels): the lowest value that best splits the pixels in two, or 0 for a flat map."""
    thresholds = np.empty(maps.shape[:2], np.uint8)
    _otsu(maps.reshape(thresholds.size, -1), _moments_buffer(), thresholds.reshape(-1))
    return thresholds


def adaptive_levels(maps: Maps) -> Bytes:
    """(images, channels, 8), ascending. Each is a mean rounded up, which changes no pixel's comparison."""
    levels = np.empty((*maps.shape[:2], _LEVELS), np.uint8)
    rows = levels.reshape(-1, _LEVELS)
    _adaptive_levels(maps.reshape(len(rows), -1), _moments_buffer(), rows)
    return np.sort(levels)


def _moments_buffer() -> Integers:
    return np.zeros((3, _VALUES + 1), np.int64)


@inlined
def _accumulate(pixels: Bytes, moments: Integers) -> None:
    """Makes `moments[p, v]` the sum of pixel^p over the pixels below v."""
    histogram = moments[0, 1:]
    for value in range(_VALUES):
        histogram[value] = 0
    for at in range(len(pixels)):
        histogram[pixels[at]] += 1
    count = total = squares = 0
    for value in range(_VALUES):
        here = histogram[value]
        count, total, squares = count + here, total + here * value, squares + here * value * value
        moments[0, value + 1], moments[1, value + 1], moments[2, value + 1] = count, total, squares


@kernel
def _otsu(maps: Bytes, moments: Integers, thresholds: Bytes) -> None:
    for index in range(len(maps)):
        _accumulate(maps[index], moments)
        count, total = moments[0, _VALUES], moments[1, _VALUES]
        best, threshold = 0.0, 0
        for value in range(_VALUES):
            below = moments[0, value + 1]
            if 0 < below < count:
                gap = float(total * below - moments[1, value + 1] * count)
                variance = gap * gap / (below * (count - below))  # between the two classes, times count²
                if variance > best:
                    best, threshold = variance, value
        thresholds[index] = threshold


@inlined
def _statistics(moments: Integers, low: float, high: float, fallback: float) -> tuple[float, float]:
    """The mean and standard deviation of the pixels in [low, high]; with no such pixel, `fallback` and 0."""
    first = min(max(math.ceil(low), 0), _VALUES)
    end = min(max(math.floor(high) + 1, first), _VALUES)
    count = moments[0, end] - moments[0, first]
    if count == 0:
        return fallback, 0.0
    total, squares = moments[1, end] - moments[1, first], moments[2, end] - moments[2, first]
    return total / count, math.sqrt(squares * count - total * total) / count


@kernel
def _adaptive_levels(maps: Bytes, moments: Integers, levels: Bytes) -> None:
    for index in range(len(maps)):
        _accumulate(maps[index], moments)
        low, high, mean = 0.0, _VALUES - 1.0, 0.0
        for step, spread in enumerate(_SPREADS):
            mean, deviation = _statistics(moments, low, high, mean)
            lower, upper = mean - spread * deviation, mean + spread * deviation
            levels[index, 2 * step] = math.ceil(_statistics(moments, low, lower, mean)[0])
            levels[index, 2 * step + 1] = math.ceil(_statistics(moments, upper, high, mean)[0])
            low, high = lower + 1, upper - 1
        levels[index, -2] = math.ceil(_statistics(moments, low, mean, mean)[0])
        levels[index, -1] = math.ceil(_statistics(moments, mean + 1, high, mean)[0])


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
    """Thresholds the histograms of oriented gradients, as OpenCV 4's `HOGDescriptor` defines and orders them.

    A pixel's share in a cell is a vertical weight times a horizontal one, so each axis is summed once for all the
    blocks that overlap on it. Every sum is in float32 and in a fixed order, whatever the vector width.
    """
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
