"""Random streaming views, and what they mean, worked out a pixel at a time from the manual."""

from itertools import product

import numpy as np
import pytest

from clausewright import ClausewrightError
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
from clausewright.views.graph import Graph
from clausewright.views.operations import trace
from support.models import random_images


def naive(operations, rows):
    """`rows[y][x]` is a list of Python integers, one for each channel. So is the result."""
    for operation in operations:
        height, width = len(rows), len(rows[0])
        if isinstance(operation, Fork):
            branches = [naive(branch, rows) for branch in operation.branches]
            rows = [
                [[value for pixel in pixels for value in pixel] for pixels in zip(*lines, strict=True)]
                for lines in zip(*branches, strict=True)
            ]
        else:
            size = operation.size if isinstance(operation, BlockSum) else 1
            rows = [[_pixel(operation, rows, y, x) for x in range(width // size)] for y in range(height // size)]
    return rows


def _pixel(operation, rows, y, x):
    pixel = rows[y][x]

    def at(row, column, channel):
        return rows[min(max(row, 0), len(rows) - 1)][min(max(column, 0), len(rows[0]) - 1)][channel]

    match operation:
        case Stencil(vertical, horizontal, centre):
            top, left = y - len(vertical) // 2, x - len(horizontal) // 2
            taps = list(product(enumerate(vertical), enumerate(horizontal)))
            return [
                centre * value + sum(v * h * at(top + i, left + j, channel) for (i, v), (j, h) in taps)
                for channel, value in enumerate(pixel)
            ]
        case BlockSum(size):
            places = list(product(range(y * size, (y + 1) * size), range(x * size, (x + 1) * size)))
            return [sum(rows[i][j][channel] for i, j in places) for channel in range(len(pixel))]
        case Mix(weights):
            return [sum(weight * value for weight, value in zip(row, pixel, strict=True)) for row in weights]
        case Absolute():
            return [abs(value) for value in pixel]
        case Minimum(groups):
            return [min(pixel[channel] for channel in group) for group in groups]
        case Clip(low, high):
            return [low if low is not None and v < low else high if high is not None and v > high else v for v in pixel]
        case Scale(shift):
            return [value // 2**shift for value in pixel]
        case Compare(levels):
            return [value >= level for value in pixel for level in levels]
    raise AssertionError(operation)


def naive_planes(view, images):
    return np.array([naive(view.operations, image.tolist()) for image in images]).transpose(0, 3, 1, 2)


def harsh_images(rng, count, shape):
    """Every other one is black and white, which drives sums towards their bounds."""
    images = random_images(rng, count, shape)
    images[1::2] = 255 * (images[1::2] > 127)
    return images


def random_view(rng, shape):
    """Any operations, with levels that random images fall on both sides of."""
    while True:
        block = int(rng.choice([size for size in (1, 1, 2, 2, 3, 4, 6) if size <= min(shape[:2])]))
        operations, _ = _branch(rng, shape[2], block, bits=True, forks=2)
        try:
            return StreamingView("random", operations).fitted(harsh_images(rng, 8, shape))
        except ClausewrightError:
            # A view does not know its channels, so its error may be about another number of them.
            with pytest.raises(ClausewrightError, match="overflows"):
                trace(operations, Graph(shape[2]))


def _branch(rng, channels, block, bits, forks):
    """Operations that shrink the image `block` times, and the number of channels that they give."""
    operations = []
    for _ in range(rng.integers(5)):
        size = int(rng.choice([size for size in range(1, block + 1) if block % size == 0]))
        if rng.random() < 0.3:
            operation, block = BlockSum(size), block // size
        elif forks and rng.random() < 0.3:
            (operation, channels), block = _fork(rng, channels, size, False, forks), block // size
        else:
            operation, channels = _simple_operation(rng, channels)
        operations.append(operation)
    if bits and forks and rng.random() < 0.5:
        return (*operations, _fork(rng, channels, block, True, forks)[0]), None
    operations += [BlockSum(block)] * (block > 1) + [Quantiles((0.3, 0.6)[: rng.integers(1, 3)])] * bits
    return tuple(operations), channels


def _fork(rng, channels, block, bits, forks):
    branches, counts = zip(
        *(_branch(rng, channels, block, bits, forks - 1) for _ in range(rng.integers(1, 4))), strict=True
    )
    return Fork(branches), None if bits else sum(counts)


def _simple_operation(rng, channels):
    def factors(count):
        values = rng.integers(-2, 3, count) * (rng.random(count) < 0.7)
        values[rng.integers(count)] = rng.choice([-3, -1, 1, 1, 130])
        return tuple(values.tolist())

    outputs, low = int(rng.integers(1, 4)), int(rng.choice([-40_000, -50, 0, 0, 90]))
    match rng.integers(8):
        case 0 | 1 | 2:
            vertical, horizontal = (factors(rng.choice([1, 3, 3, 5, 9])) for _ in range(2))
            return Stencil(vertical, horizontal, int(rng.choice([0, 0, -7, 5]))), channels
        case 3:
            return Mix(tuple(factors(channels) for _ in range(outputs))), outputs
        case 4:
            groups = (rng.integers(channels, size=rng.integers(1, 7)).tolist() for _ in range(outputs))
            return Minimum(tuple(map(tuple, groups))), outputs
        case 5:
            return [Clip(low), Clip(high=200), Clip(low, int(rng.choice([150, 40_000])))][rng.integers(3)], channels
        case 6:
            return Scale(int(rng.choice([0, 1, 2, 5, 5, 17]))), channels
    return Absolute(), channels
