"""Every way of matching: full lines, stacked rows, and the cascade."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import Clauses, Geometry
from clausewright.inference import Matcher, slice_planes
from support.models import plain_fired


def near_misses(rng, geometry, planes, count=40):
    """Masks of 0 to 40 literals that hold on some patch of some image, but in every other clause for one literal."""
    include = np.zeros((count, 2, geometry.features), bool)
    for length, mask in enumerate(include):
        y, x = rng.integers(geometry.patch_rows), rng.integers(geometry.patch_columns)
        image = planes[rng.integers(len(planes)), :, y : y + geometry.window_height, x : x + geometry.window_width]
        chosen = rng.choice(geometry.pixel_features, length, replace=False)
        negated = ~image.transpose(1, 2, 0).ravel()[chosen]
        negated[: length % 2] ^= True
        mask[negated.astype(int), geometry.position_features + chosen] = True
        if length % 3 == 1 and geometry.patch_rows > 1:  # a box whose first row is that patch's, or the next
            mask[0, np.clip(y - rng.integers(2), 0, geometry.patch_rows - 2)] = True
    return include.reshape(count, -1)


@pytest.mark.parametrize("images", [1, 2, 3, 8, 9, 17, 33, 130])
@pytest.mark.parametrize(
    "geometry",
    [Geometry(5, 4, 3, 5, 4), Geometry(37, 6, 5, 3, 3), Geometry(4, 70, 5, 3, 3)],
    ids=["flat", "tall", "wide"],
)
def test_long_clauses_fire_where_all_their_literals_hold(geometry, images):
    rng = np.random.default_rng(images)
    planes = rng.random((images, geometry.planes, geometry.height, geometry.width)) < 0.5
    check(geometry, near_misses(rng, geometry, planes), planes)


def test_the_cascade_reaches_literals_past_16_bits():
    rng, geometry = np.random.default_rng(0), Geometry(64, 64, 9, 64, 64)
    planes = rng.random((2, 9, 64, 64)) < 0.5
    check(geometry, near_misses(rng, geometry, planes), planes)


def test_a_flat_machine_with_no_literal_never_fires():
    geometry = Geometry(2, 2, 1, 2, 2)
    matcher = Matcher(Clauses.from_include(geometry, np.zeros((3, geometry.literals), bool)))
    assert not matcher.fired(slice_planes(np.ones((1, 1, 2, 2), bool)), 1).any()


def check(geometry, include, planes):
    expected, matcher = plain_fired(geometry, include, planes), Matcher(Clauses.from_include(geometry, include))
    assert expected.any() and not expected.all()
    for images in (len(planes), None):
        fired = matcher.fired(slice_planes(planes), images)
        assert_array_equal(np.unpackbits(fired, axis=1, count=len(planes), bitorder="little").T, expected)
