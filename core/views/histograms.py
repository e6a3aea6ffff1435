"""Thresholds that each map takes from its own histogram: Otsu's, and the adaptive thermometer's.

OpenCV finds Otsu's threshold for one map a call, which on small maps is mostly time spent holding the GIL.
"""

import math

import numpy as np

from ..arrays import Bytes, Integers, Maps
from ..simd import inlined, kernel

_VALUES = 256
_SPREADS = (0.7, 0.7, 1.4)  # standard deviations that each round keeps on either side of its mean
_LEVELS = 2 * len(_SPREADS) + 2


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
