"""A camera shows a model what training showed it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clausewright import Camera, ClausewrightError, Composite, Preparation, load_dataset, make_view, with_camera
from support.models import composite_of, random_specialist
from support.public_data import cifar10_sheet


def scene(width, height):
    """Red says how far across a pixel is, and green how far down."""
    down, across = (np.indices((height, width)) + 0.5) * 255 / [[[height]], [[width]]]
    return np.rint(np.dstack([across, down, 0 * down])).astype(np.uint8)


def trained_on(folder, picture, **options):
    """A model that was prepared as `picture` is, and the image that training saw."""
    for name in "ab":
        (folder / name).mkdir(parents=True)
        Image.fromarray(picture).save(folder / name / "1.png")
    train = load_dataset(folder, **options).train
    specialist = random_specialist(np.random.default_rng(0), make_view("threshold"), train.image_shape, (2, 2))
    model = replace(composite_of(train.image_shape, specialist), preparation=train.preparation)
    return model, train.images[0].astype(int)


def assert_shows(model, image):
    """To within a pixel of the frame."""
    height, width, _ = model.input_shape
    assert np.abs(model.check_images(scene(width, height)[None])[0] - image).max() <= 1 + 255 / min(height, width)


@pytest.mark.parametrize("frame", ["160x120", "320x240", "80x60"])
@pytest.mark.parametrize(
    ("resize", "size"), [("crop", (32, 32)), ("crop", (9, 35)), ("stretch", (32, 32)), ("pad", (27, 36))]
)
def test_an_added_camera_shows_what_training_saw(tmp_path, frame, resize, size):
    model, image = trained_on(tmp_path, scene(640, 480), resize=resize, size=size)
    assert_shows(with_camera(model, f"{frame}:rgb888"), image)


@pytest.mark.parametrize("options", [{}, {"resize": "stretch"}, {"crop": (10, 20, 101, 50)}])
@pytest.mark.parametrize("width", [160, 640])
def test_training_with_a_camera_sees_what_its_frames_show(tmp_path, options, width):
    model, image = trained_on(tmp_path, scene(width, width * 3 // 4), camera="160x120:rgb888", **options)
    assert_shows(model, image)
    assert_shows(with_camera(model, "320x240:rgb888"), image)


@pytest.mark.parametrize("size", [(101, 50), (303, 150), (32, 32)])
def test_a_picture_that_is_not_of_a_frames_proportions_stands_for_the_crop(tmp_path, size):
    _, image = trained_on(tmp_path, scene(*size), camera="160x120:rgb888", crop=(10, 20, 101, 50))
    assert np.abs(image - scene(32, 32)).max() <= 4


@pytest.mark.parametrize(
    ("options", "message"),
    [({"resize": "stretch"}, "use --crop 20,0,120,120"), ({"resize": "pad", "size": (24, 32)}, "black bars")],
)
def test_training_refuses_pictures_that_it_would_distort_otherwise_than_frames(tmp_path, options, message):
    with pytest.raises(ClausewrightError, match=message):
        trained_on(tmp_path, scene(200, 200), camera="160x120:rgb888", **options)


def test_a_crop_is_used_whole_and_outlasts_a_change_of_camera(tmp_path):
    plain, _ = trained_on(tmp_path, scene(32, 32))
    model = with_camera(plain, "160x120:rgb888", (10, 20, 101, 50))
    assert model.capture.crop == (10, 20, 101, 50)
    assert with_camera(model, "320x240:yuyv").capture.crop == (20, 40, 202, 100)
    assert with_camera(model, None).preparation == plain.preparation
    with pytest.raises(ClausewrightError, match="other proportions; give the --crop"):
        with_camera(model, "96x96:yuyv")


def test_a_released_camera_keeps_its_whole_blocks(tmp_path):
    plain, _ = trained_on(tmp_path, scene(32, 32))
    model = replace(plain, preparation=Preparation(capture=Camera("rgb888", 120, 160, 12, 32, 3, 32, 32)))
    assert with_camera(model, "320x240:rgb888").capture.crop == (64, 24, 192, 192)
    assert with_camera(with_camera(model, None), "320x240:rgb888").capture.crop == (40, 0, 240, 240)


def test_frames_that_would_be_squeezed_otherwise_than_in_training_are_refused(tmp_path):
    model, image = trained_on(tmp_path, scene(200, 200), resize="stretch")
    with pytest.raises(ClausewrightError, match=r"--crop 20,0,120,120 to keep.*--crop 0,0,160,120 to see"):
        with_camera(model, "160x120:rgb888")
    frame = np.pad(scene(120, 120), ((0, 0), (20, 20), (0, 0)))
    assert np.abs(with_camera(model, "160x120:rgb888", (20, 0, 120, 120)).check_images([frame]) - image).max() <= 2


@pytest.mark.parametrize("frame", ["160x120", "96x96"])
def test_black_bars_are_refused(tmp_path, frame):
    model, _ = trained_on(tmp_path, scene(160, 120), resize="pad")
    with pytest.raises(ClausewrightError, match=r"black bars.*train with --resize"):
        with_camera(model, f"{frame}:rgb888")


def test_cifar10_keeps_its_accuracy_from_160x120_frames():
    model, test = Composite.load(Path(__file__).parents[2] / "models/cifar10-5k.safetensors"), cifar10_sheet(5)[:600]
    large = [Image.fromarray(image).resize((120, 120), Image.Resampling.BICUBIC) for image in test.images]
    frames = np.pad(np.stack(large), ((0, 0), (0, 0), (20, 20), (0, 0)), "edge")
    plain = np.mean(model.predict(test.images) == test.labels)
    assert np.mean(with_camera(model, "160x120:rgb888").predict(frames) == test.labels) > plain - 0.03 > 0.75
