from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from clausewright import Camera, Clauses, ClausewrightError, Geometry, Preparation, make_view
from clausewright.inference import Matcher, slice_planes
from support.models import composite_of, plain_class_sums, plain_fired, random_images, random_specialist
from support.public_data import mnist_test_images, published_chip

VIEWS = [make_view("threshold"), make_view("thermometer"), make_view("adaptive-mean", block=3)]


def test_the_published_chips_class_sums_are_reproduced():
    model, expected = published_chip()
    np.testing.assert_array_equal(model.class_sums(mnist_test_images()), expected)


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 3, 7, 9, 17, 33, 70]), st.integers(1, 3))
def test_class_sums_follow_the_definition(seed, count, threads):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(1, 8)), int(rng.integers(1, 12)), int(rng.choice([1, 3])))
    specialists = [
        random_specialist(
            rng, view, shape, rng.integers(1, np.add(shape[:2], 1)).tolist(),
            shared=rng.random() < 0.5, top=2**31 - 1, multiplier=int(rng.integers(1, 1000)),
        )
        for view in VIEWS
    ]  # fmt: skip
    model = composite_of(shape, *specialists, bias=(5, -7, 0))
    images = random_images(rng, count, shape)
    np.testing.assert_array_equal(model.class_sums(images, threads=threads), plain_class_sums(model, images))


@pytest.mark.parametrize(
    ("shape", "window", "clauses", "count"),
    [((128, 128, 1), (3, 2), 20, 2), ((2, 300, 1), (1, 2), 30, 9), ((3, 9, 1), (2, 2), 2100, 1100)],
)
def test_large_images_and_many_clauses_and_images(shape, window, clauses, count):
    rng = np.random.default_rng(0)
    model = composite_of(shape, random_specialist(rng, VIEWS[0], shape, window, clauses=clauses))
    images = random_images(rng, count, shape)
    np.testing.assert_array_equal(model.class_sums(images, threads=1), plain_class_sums(model, images))


@given(st.integers(0, 2**32))
def test_masks_keep_their_meaning_through_freezing(seed):
    rng = np.random.default_rng(seed)
    geometry = Geometry(6, 5, 2, int(rng.integers(1, 7)), int(rng.integers(1, 6)))
    include = rng.random((60, geometry.literals)) < 3 / geometry.literals
    planes = rng.random((10, 2, 6, 5)) < 0.5
    again = Clauses.from_include(geometry, include).include()
    np.testing.assert_array_equal(plain_fired(geometry, again, planes), plain_fired(geometry, include, planes))


def test_a_tie_goes_to_the_lowest_class():
    silent = random_specialist(np.random.default_rng(0), VIEWS[0], (4, 4, 1), (2, 2), top=0)
    assert composite_of((4, 4, 1), silent, bias=(1, 2, 2)).predict(np.zeros((1, 4, 4), np.uint8)) == [1]


def test_no_images_give_no_sums():
    model = composite_of((4, 4, 1), random_specialist(np.random.default_rng(0), VIEWS[0], (4, 4, 1), (2, 2)))
    assert model.class_sums(np.zeros((0, 4, 4), np.uint8)).shape == (0, 3)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((2, 5, 4), np.uint8), "the images are 5×4×1"),
        (np.zeros((4, 4), np.uint8), "expected an array of images of 4×4×1"),
        (np.full((2, 4, 4), 1.5), "whole numbers from 0 to 255"),
        (np.full((2, 4, 4), 256), "whole numbers from 0 to 255"),
        (np.full((2, 4, 4), np.nan), "whole numbers from 0 to 255"),
        (np.zeros((2, 5, 9, 9), np.uint8), "put the channels last"),
    ],
)
def test_other_images_are_refused(images, message):
    model = composite_of((4, 4, 1), random_specialist(np.random.default_rng(0), VIEWS[0], (4, 4, 1), (2, 2)))
    with pytest.raises(ClausewrightError, match=message):
        model.class_sums(images)


def test_many_frames_are_captured_on_several_threads_in_order():
    rng, camera = np.random.default_rng(0), Camera.of("256x256:grey", (4, 4), crop=(0, 0, 4, 4))
    model = composite_of((4, 4, 1), random_specialist(rng, VIEWS[0], (4, 4, 1), (2, 2)))
    frames = rng.integers(256, size=(70, *camera.input_shape), dtype=np.uint8)
    sums = replace(model, preparation=Preparation(capture=camera)).class_sums(frames, threads=2)
    np.testing.assert_array_equal(sums, plain_class_sums(model, frames[:, :4, :4]))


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
    check_fired(geometry, near_misses(rng, geometry, planes), planes)


def test_the_cascade_reaches_literals_past_16_bits():
    rng, geometry = np.random.default_rng(0), Geometry(64, 64, 9, 64, 64)
    planes = rng.random((2, 9, 64, 64)) < 0.5
    check_fired(geometry, near_misses(rng, geometry, planes), planes)


def test_a_flat_machine_with_no_literal_never_fires():
    geometry = Geometry(2, 2, 1, 2, 2)
    matcher = Matcher(Clauses.from_include(geometry, np.zeros((3, geometry.literals), bool)))
    assert not matcher.fired(slice_planes(np.ones((1, 1, 2, 2), bool)), 1).any()


def check_fired(geometry, include, planes):
    expected, matcher = plain_fired(geometry, include, planes), Matcher(Clauses.from_include(geometry, include))
    assert expected.any() and not expected.all()
    for images in (len(planes), None):
        fired = matcher.fired(slice_planes(planes), images)
        assert_array_equal(np.unpackbits(fired, axis=1, count=len(planes), bitorder="little").T, expected)
