"""The built-in views, held against OpenCV, scikit-image and their definitions."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from skimage.filters import threshold_otsu

from clausewright import ClausewrightError, Geometry, make_view
from clausewright.views import Compare, Stencil, StreamingView
from support import opencv4_hog
from support.models import random_images
from support.photographs import photo_crops
from support.public_data import cifar10_sheet, mnist_test_images

NAMES = [
    "threshold",
    "thermometer",
    "adaptive-mean",
    "adaptive-gaussian",
    "canny",
    "otsu",
    "adaptive-thermometer",
    "hog",
]
SMALL_SHAPES = [(1, 1, 1), (1, 9, 3), (9, 1, 2), (2, 2, 4), (5, 3, 1), (13, 17, 3)]
REAL_IMAGES = {
    "photographs": lambda: photo_crops(90, (32, 32, 3)),
    "wide grey photographs": lambda: photo_crops(9, (45, 131, 1)),
    "cifar-10": lambda: cifar10_sheet(5).images[:300],
    "mnist": lambda: mnist_test_images()[:300],
}


@pytest.fixture(params=REAL_IMAGES, scope="module")
def images(request):
    return REAL_IMAGES[request.param]()


def by_channel(function, images):
    """The planes that `function` makes of each channel in turn."""
    planes = np.array([[function(channel.copy()) for channel in image.transpose(2, 0, 1)] for image in images])
    return planes.reshape(len(images), -1, *images.shape[1:3]) != 0


def opencv_adaptive(images, method, block, offset):
    return by_channel(lambda c: cv2.adaptiveThreshold(c, 1, method, cv2.THRESH_BINARY, block, offset), images)


def opencv_canny(images, low=100, high=200, norm="l1"):
    return by_channel(lambda c: cv2.Canny(cv2.GaussianBlur(c, (3, 3), 0), low, high, L2gradient=norm == "l2"), images)


def opencv_otsu(images):
    return by_channel(lambda c: cv2.threshold(c, 0, 1, cv2.THRESH_OTSU)[1], images)


def plain_adaptive_thermometer(channel):
    def statistics(low, high, fallback):
        inside = channel[(channel >= low) & (channel <= high)]
        return (inside.mean(), inside.std()) if inside.size else (fallback, 0)

    low, high, mean, ranges = 0, 255, None, []
    for spread in (0.7, 0.7, 1.4):
        mean, deviation = statistics(low, high, mean)
        lower, upper = mean - spread * deviation, mean + spread * deviation
        ranges += [(low, lower, mean), (upper, high, mean)]
        low, high = lower + 1, upper - 1
    ranges += [(low, mean, mean), (mean + 1, high, mean)]
    return [channel >= level for level in sorted(statistics(*bounds)[0] for bounds in ranges)]


def plain_stencil(stencil, maps):
    top, left = len(stencil.vertical) // 2, len(stencil.horizontal) // 2
    padded = np.pad(maps, ((0, 0), (0, 0), (top, top), (left, left)), "edge")
    kernel = np.outer(stencil.vertical, stencil.horizontal)
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape, (2, 3))
    return (windows * kernel).sum((4, 5)) + stencil.centre * maps


def test_threshold_and_thermometer_follow_their_definitions():
    ramp = np.arange(256, dtype=np.uint8)
    images = np.stack([ramp, ramp[::-1], ramp // 2], -1).reshape(1, 8, 32, 3)
    levels = (29, 57, 85, 114, 142, 170, 199, 227)
    assert_array_equal(make_view("threshold", level=76).planes(images), by_channel(lambda c: c > 75, images))
    assert_array_equal(
        make_view("thermometer").planes(images),
        by_channel(lambda c: [c >= level for level in levels], images),
    )


@given(st.integers(0, 2**32), st.sampled_from(SMALL_SHAPES))
def test_stencils_follow_their_definition(seed, shape):
    rng = np.random.default_rng(seed)

    def taps():
        return tuple(rng.choice([-5, -1, 1, 2, 7], 2 * rng.integers(4) + 1).tolist())

    stencils = [Stencil(taps(), taps(), int(rng.integers(-9, 10))) for _ in range(2)]
    images = random_images(rng, 3, shape)
    maps = images.transpose(0, 3, 1, 2).astype(np.int64)
    for stencil in stencils:
        maps = plain_stencil(stencil, maps)
    levels = tuple(rng.choice(maps.ravel(), 5).tolist())
    planes = StreamingView("random", (*stencils, Compare(levels))).planes(images)
    assert_array_equal(planes, np.stack([maps >= level for level in levels], 2).reshape(planes.shape))


@pytest.mark.parametrize(("block", "offset"), [(11, 2), (3, 0), (5, -7), (63, 10)])
def test_adaptive_mean_is_opencvs(images, block, offset):
    assert_array_equal(
        make_view("adaptive-mean", block=block, offset=offset).planes(images),
        opencv_adaptive(images, cv2.ADAPTIVE_THRESH_MEAN_C, block, offset),
    )


@pytest.mark.parametrize(("block", "offset"), [(3, 2), (3, -1), (5, 2), (7, 2), (9, 0)])
def test_a_small_adaptive_gaussian_is_opencvs_but_for_halves(images, block, offset):
    ours = make_view("adaptive-gaussian", block=block, offset=offset).planes(images)
    theirs = opencv_adaptive(images, cv2.ADAPTIVE_THRESH_GAUSSIAN_C, block, offset)
    halves = by_channel(
        lambda c: cv2.GaussianBlur(c / 1, (block, block), 0, borderType=cv2.BORDER_REPLICATE) % 1 == 0.5,
        images,
    )
    assert halves.mean() < 0.1
    assert_array_equal(ours[~halves], theirs[~halves])
    assert (ours != theirs).mean() < 0.005


@pytest.mark.parametrize("block", [11, 21, 63])
def test_a_large_adaptive_gaussian_is_close_to_opencvs(images, block):
    ours = make_view("adaptive-gaussian", block=block).planes(images)
    assert (ours != opencv_adaptive(images, cv2.ADAPTIVE_THRESH_GAUSSIAN_C, block, 2)).mean() < 0.001


@pytest.mark.parametrize("options", [{}, {"norm": "l2"}, {"low": 0, "high": 60}])
def test_canny_is_opencvs(images, options):
    expected = opencv_canny(images, **options)
    assert expected.mean() > 0.01
    assert_array_equal(make_view("canny", **options).planes(images), expected)


def test_otsu_is_opencvs_and_scikit_images(images):
    ours = make_view("otsu").planes(images)
    assert_array_equal(ours, opencv_otsu(images))
    # scikit-image counts in float32, which settles a near tie differently now and then.
    assert (ours != by_channel(lambda c: c > threshold_otsu(c), images)).mean() < 0.0001


def test_the_adaptive_thermometer_follows_its_definition(images):
    assert_array_equal(make_view("adaptive-thermometer").planes(images), by_channel(plain_adaptive_thermometer, images))


@pytest.mark.parametrize("shape", [*SMALL_SHAPES, (512, 512, 1)])
def test_the_smallest_and_largest_images(shape):
    images = random_images(np.random.default_rng(1), 1 if shape[0] > 100 else 20, shape)
    assert_array_equal(make_view("canny", low=10, high=50).planes(images), opencv_canny(images, 10, 50))
    assert_array_equal(make_view("otsu").planes(images), opencv_otsu(images))
    assert_array_equal(
        make_view("adaptive-mean").planes(images), opencv_adaptive(images, cv2.ADAPTIVE_THRESH_MEAN_C, 11, 2)
    )
    assert_array_equal(make_view("adaptive-thermometer").planes(images), by_channel(plain_adaptive_thermometer, images))
    height, width, planes = make_view("hog").output_shape(shape)
    assert Geometry(height, width, planes, height, width).view_bits % 18 == 0


@pytest.mark.parametrize("case", opencv4_hog.CASES)
def test_hog_is_opencv_4s_in_its_order(case):
    count, shape, options, _ = opencv4_hog.CASES[case]
    planes = make_view("hog", **options).planes(photo_crops(count, shape))
    with np.load(opencv4_hog.ANSWERS) as answers:
        assert answers[case].mean() > 0.05
        assert_array_equal(planes.transpose(0, 2, 3, 1).reshape(count, -1), answers[case])


def test_hog_is_narrow_until_it_has_too_many_blocks():
    assert make_view("hog").output_shape((32, 32, 3)) == (36, 9, 18)
    assert make_view("hog").output_shape((100, 128, 1)) == (30, 23, 162)
    with pytest.raises(ClausewrightError, match="use a larger cell"):
        make_view("hog", cell=1).output_shape((512, 512, 1))


@pytest.mark.parametrize("value", [0, 1, 100, 255])
def test_flat_channels(value):
    flat = np.full((1, 16, 16, 3), value, np.uint8)
    expected = {
        "adaptive-mean": True,
        "adaptive-gaussian": True,
        "canny": False,
        "otsu": value > 0,
        "adaptive-thermometer": True,
        "hog": False,
    }
    assert {name: set(make_view(name).planes(flat).flat) for name in expected} == {
        name: {bit} for name, bit in expected.items()
    }


def test_an_empty_range_takes_the_latest_mean():
    # The first round finds 0 and 200 and leaves no pixel for the others, so six levels are the mean, 100.
    planes = make_view("adaptive-thermometer").planes(np.array([[[[0], [200]]]], np.uint8))
    assert_array_equal(planes[0, :, 0].T, [[1, 0, 0, 0, 0, 0, 0, 0], [1] * 8])


@pytest.mark.parametrize("name", NAMES)
def test_batches_strides_and_threads_change_nothing(name):
    view, images = make_view(name), photo_crops(120, (20, 25, 3))
    expected = view.planes(images)
    height, width, planes = view.output_shape((20, 25, 3))
    assert expected.shape == (120, planes, height, width)
    assert view.planes(images[:0]).shape == (0, planes, height, width)
    assert_array_equal(view.planes(np.asfortranarray(images)), expected)
    assert_array_equal(view.planes(images[::-3]), expected[::-3])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(np.concatenate(list(pool.map(view.planes, np.array_split(images, 70)))), expected)


@pytest.mark.parametrize("name", NAMES)
def test_values_that_are_not_pixels_never_reach_a_kernel(name):
    with pytest.raises(ClausewrightError, match="0 to 255"):
        make_view(name).planes(np.full((1, 4, 4, 1), 70_000))


def test_a_cpu_with_narrow_vectors_gives_the_same_bits_and_stays_in_bounds(tmp_path):
    rng = np.random.default_rng(0)
    batches = [photo_crops(200, (32, 32, 3)), *(random_images(rng, 3, shape) for shape in SMALL_SHAPES)]
    np.savez(tmp_path / "images.npz", *batches)
    script = f"""
import cv2, numpy as np
from clausewright import make_view
cv2.setUseOptimized(False)
batches = list(np.load("images.npz").values())
np.savez("planes.npz", *(make_view(name).planes(batch) for name in {NAMES} for batch in batches))
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | plain, check=True)
    ours = [make_view(name).planes(batch) for name in NAMES for batch in batches]
    with np.load(tmp_path / "planes.npz") as theirs:
        for expected, planes in zip(ours, theirs.values(), strict=True):
            assert_array_equal(planes, expected)
