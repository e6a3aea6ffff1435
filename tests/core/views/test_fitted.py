"""The fitted views, against a plain statement of what each measures."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import make_view
from clausewright.views import Compare
from clausewright.views.builtin import FITTED_VIEWS
from clausewright.views.operations import walk
from support.models import random_images
from support.photographs import photo_crops


def at(maps, down, right):
    """(images, height, width), as seen so far away. The border repeats."""
    _, height, width = maps.shape
    return maps[:, np.clip(np.arange(height) + down, 0, height - 1)][
        ..., np.clip(np.arange(width) + right, 0, width - 1)
    ]


def blocks(maps, size):
    count, height, width = maps.shape
    whole = maps[:, : height // size * size, : width // size * size]
    return whole.reshape(count, height // size, size, width // size, size).sum((2, 4))


def both_signs(maps):
    return [np.maximum(sign * each, 0) for sign in (1, -1) for each in maps]


def less_surround(maps, side):
    reach = range(-(side // 2), side // 2 + 1)
    return sum(maps - at(maps, down, right) for down in reach for right in reach)


class Plain:
    """Each view is a list of groups of maps. A group's maps share their levels."""

    def __init__(self, images, shrink, halve):
        divisor = {1: 1, 2: 4, 3: 16}[shrink]
        channels = [blocks(each, shrink) // divisor for each in images.astype(np.int64).transpose(3, 0, 1, 2)]
        self.channels, self.luma, self.opponents = channels, channels[0], []
        if len(channels) >= 3:
            red, green, blue = channels[:3]
            self.luma, self.opponents = (red + 2 * green + blue) // 4, [red - blue, 2 * green - red - blue]
        self.block = 2 if halve and min(self.luma.shape[1:]) >= 16 else 1
        self.steps = [self.luma - at(self.luma, 0, -1), self.luma - at(self.luma, -1, 0)]
        ways = (0, 1), (1, 0), (1, 1), (1, -1)
        self.ridges = [2 * self.luma - at(self.luma, y, x) - at(self.luma, -y, -x) for y, x in ways]

    def pooled(self, group, span):
        reach = {1: [0], 2: [-1, 0], 3: [-1, 0, 1]}[span]
        return [sum(at(blocks(each, self.block), y, x) for y in reach for x in reach) for each in group]

    def tones(self, pooled):
        return [self.pooled([each], 1) if pooled else [each] for each in (*self.opponents, self.luma)]

    def directions(self, vector=None):
        (x, y), angles = vector or self.steps, np.arange(8) * np.pi / 4
        along = [round(np.cos(angle)) * x + round(np.sin(angle)) * y for angle in angles]
        return [np.maximum(np.minimum(along[k - 1], along[(k + 1) % 8]), 0) for k in range(8)]

    def edges(self, span, signed):
        ways = self.directions()
        return [self.pooled(ways if signed else [ways[k] + ways[k + 4] for k in range(4)], span), *self.tones(True)]

    def lines(self, span):
        return [self.pooled(both_signs(self.ridges), span), *self.tones(True)]

    def texture(self, span):
        spots = self.pooled(both_signs([less_surround(self.luma, 3)]), span)
        return [spots, self.pooled(map(np.abs, self.ridges), 1), *self.tones(True)]

    def colour(self, span):
        changes = [
            self.pooled(both_signs([at(each, 0, 1) - at(each, 0, -1), at(each, 1, 0) - at(each, -1, 0)]), span)
            for each in self.opponents or [self.luma]
        ]
        return [*changes, self.pooled(self.directions(), span), *self.tones(True)]

    def spots(self):
        spot = less_surround(self.luma, 5)
        smooth = sum((2 - abs(y)) * (2 - abs(x)) * at(spot, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1))
        slopes = [at(self.luma, 0, 1) - at(self.luma, 0, -1), at(self.luma, 1, 0) - at(self.luma, -1, 0)]
        groups = both_signs([smooth]), map(np.abs, self.ridges), both_signs(slopes)
        return [*(self.pooled(group, 1) for group in groups), *self.tones(True)]

    def hues(self):
        if len(self.channels) < 3:
            return [[self.luma]]
        r, g, b = self.channels[:3]
        return [self.directions((2 * r - 2 * g, r + g - 2 * b)), [r + 2 * g + b, r - g, r + g - 2 * b, g - b, r - b]]

    def gradients(self):
        return [self.steps, *self.tones(False)]

    def contrast(self):
        colours = [[less_surround(each, 5)] for each in self.opponents]
        return [[less_surround(self.luma, 3)], *colours, *self.tones(False)]


OPTIONS = [
    ("edges", {"span": 2, "signed": True}),
    ("edges", {"span": 3, "signed": False}),
    ("edges", {"span": 2, "signed": True, "halve": False}),
    ("lines", {"span": 1}),
    ("texture", {"span": 2}),
    ("colour", {"span": 3}),
    ("spots", {}),
    ("hues", {}),
    ("gradients", {}),
    ("contrast", {}),
]


def test_every_fitted_view_has_a_plain_statement():
    assert {name for name, _ in OPTIONS} == set(FITTED_VIEWS)


@pytest.mark.parametrize(("name", "options"), OPTIONS)
@pytest.mark.parametrize(
    ("shape", "shrink"),
    [((1, 1, 3), 1), ((2, 3, 2), 1), ((7, 9, 1), 1), ((19, 17, 3), 1), ((35, 39, 4), 2), ((50, 53, 1), 3)],
)
def test_a_view_compares_what_it_says_with_its_levels(name, options, shape, shrink):
    images = np.concatenate([photo_crops(5, shape), random_images(np.random.default_rng(0), 2, shape)])
    view = make_view(name, shrink=shrink, **options).fitted(images)
    comparisons = [operation for operation in walk(view.operations) if isinstance(operation, Compare)]
    plain = getattr(Plain(images, shrink, options.get("halve", True)), name)
    groups = zip(plain(**{key: value for key, value in options.items() if key != "halve"}), comparisons, strict=True)
    expected = [each >= level for group, comparison in groups for each in group for level in comparison.levels]
    assert_array_equal(view.planes(images), np.stack(expected, axis=1))


@pytest.mark.parametrize("name", FITTED_VIEWS)
def test_large_images_give_small_planes_unless_told_otherwise(name):
    sides = [make_view(name, **options).output_shape((256, 256, 3))[0] for options in ({}, {"shrink": 1})]
    assert sides[0] <= 64 and sides[1] >= 128
