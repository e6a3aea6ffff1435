import itertools
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest

from clausewright import Camera, ClausewrightError, Composite, Preparation, Readings, make_view
from clausewright.capture import PIXEL_FORMATS
from clausewright.capture.readings import order_keys
from support.models import composite_of, random_specialist


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize(
    ("name", "code", "tolerance"),
    [("yuyv", cv2.COLOR_YUV2RGB_YUYV, 2), ("uyvy", cv2.COLOR_YUV2RGB_UYVY, 2), ("bgr888", cv2.COLOR_BGR2RGB, 0)],
)
def test_unpacking_agrees_with_opencv(name, code, tolerance):
    camera = Camera.of(f"40x30:{name}", (30, 40))
    frame = noise(*camera.input_shape).clip(16, 235)
    assert np.abs(camera.images(frame[None])[0] - cv2.cvtColor(frame, code).astype(int)).max() <= tolerance


def test_rgb565_has_its_fields_where_opencv_does_and_reaches_white():
    words = np.arange(65536, dtype=np.uint16).reshape(1, 256, 256)
    little = words.astype("<u2").view(np.uint8).reshape(1, 256, 256, 2)
    low_first, high_first = (Camera.of(f"256x256:rgb565{order}", (256, 256)) for order in ("le", "be"))
    image = low_first.images(little)
    assert np.array_equal(image[0] & [0xF8, 0xFC, 0xF8], cv2.cvtColor(little[0], cv2.COLOR_BGR5652RGB))
    assert image[0, -1, -1].tolist() == [255, 255, 255]
    for same in (high_first.images(little[..., ::-1]), high_first.images(words), low_first.images(words)):
        assert np.array_equal(same, image)


@pytest.mark.parametrize("block", [1, 2, 3, 7, 8, 13, 64])
def test_a_pixel_is_the_mean_of_its_block(block):
    camera = Camera("rgb888", 3 * block + 5, 2 * block + 3, 4, 1, block, 3, 2)
    frames = noise(4, *camera.input_shape)
    frames[0], frames[1] = 255, 0
    means = frames[:, camera.rows, camera.columns].reshape(4, 3, block, 2, block, 3).mean((2, 4))
    assert np.abs(camera.images(frames) - means).max() <= (0.5 if block & block - 1 == 0 else 0.75)


def test_blocks_are_centred_on_equal_shares_of_the_crop():
    for size, span in itertools.product(range(1, 34), range(1, 140)):
        if size <= span < 65 * size:
            pixels = Camera.of("150x1:grey", (1, size), crop=(3, 0, span, 1)).across.pixels - 3
            assert (pixels.min(), pixels.max()) == (0, span - 1) and set(np.diff(pixels.ravel())) <= {1, 2}
            assert np.abs(pixels.mean(1) + 0.5 - (np.arange(size) + 0.5) * span / size).max() < 0.501


def test_a_pixel_is_the_mean_of_its_block_when_blocks_are_oblong_and_spread():
    camera = Camera.of("17x9:rgb888", (2, 3), crop=(2, 1, 14, 5))
    frames = noise(4, *camera.input_shape)
    means = [[frames[:, y : y + 2, x : x + 4].mean((1, 2)) for x in (2, 7, 12)] for y in (1, 4)]
    assert np.abs(camera.images(frames) - np.moveaxis(means, 2, 0)).max() <= 0.5


@pytest.mark.parametrize("name", PIXEL_FORMATS)
@pytest.mark.parametrize("colours", ["rgb", "bgr", "grey"])
def test_made_up_frames_show_their_images(name, colours):
    crop = 2, 1, 40 if PIXEL_FORMATS[name].paired else 43, 35  # blocks that split a pair would share its colour
    camera = Camera.of(f"46x38:{name}", (4, 5), "grey" if name == "grey" else colours, crop)
    images = noise(3, *camera.image_shape).clip(8, 247)
    assert np.abs(camera.images(camera.input_for(images)) - images.astype(int)).max() <= 4


def test_the_saved_weights_of_a_camera_never_change():
    assert Camera.of("320x240:rgb565be") == Camera("rgb565be", 240, 320, 0, 40, 7, 32, 32, "rgb", 240, 240)
    assert Camera.of("160x120:grey").across.pixels[:6, 0].tolist() == [20, 24, 28, 32, 35, 39]
    assert msgspec.json.encode(Camera.of("640x480:yuyv")).endswith(b'"width":32,"colours":"rgb"}')  # as released
    assert Camera.of("320x240:rgb565be").colour_matrix[1:] == (((344, 0, 0), (0, 169, 0), (0, 0, 344)), (1024,) * 3, 11)
    assert Camera.of("64x64:yuyv-full", colours="grey").colour_matrix[1:] == (((1,),), (2,), 2)
    red = Camera.of("2x1:yuyv", (1, 2)).encode(np.array([[[[255, 0, 0]] * 2]], np.uint8))
    assert red.ravel().tolist() == [81, 90, 81, 240]  # BT.601's red


@pytest.mark.parametrize(
    ("camera", "options", "message"),
    [
        ("320x240:rgb565", {}, "which byte comes first"),
        ("320x240:jpeg", {}, "no pixel format"),
        ("0x0:grey", {}, "WIDTHxHEIGHT:FORMAT"),
        ("320x240:grey", {"crop": (0, 0, 0, 64)}, "fewer than"),
        ("320x240:grey", {"resize": "pad"}, "black bars.*--resize stretch or crop"),
        ("qvga", {}, "WIDTHxHEIGHT:FORMAT"),
        ("321x240:yuyv", {}, "even width"),
        ("20x20:grey", {}, "fewer than"),
        ("9000x240:grey", {}, "outside the limits"),
        ("4096x4096:grey", {}, "shrink 128 times"),
        ("320x240:grey", {"crop": (300, 0, 64, 64)}, "outside the 320x240 frame"),
    ],
)
def test_a_camera_that_cannot_be_says_why(camera, options, message):
    with pytest.raises(ClausewrightError, match=message):
        Camera.of(camera, **options)


def test_a_model_takes_frames_or_images_and_keeps_its_camera(tmp_path):
    plain = composite_of(
        (6, 8, 3), random_specialist(np.random.default_rng(0), make_view("threshold"), (6, 8, 3), (2, 2))
    )
    camera = Camera.of("64x48:rgb565le", (6, 8))
    replace(plain, margin=3, preparation=Preparation("pad", "bgr", camera)).save(tmp_path / "m")
    model, frames = Composite.load(tmp_path / "m"), noise(5, 48, 64, 2)
    assert (model.margin, model.preparation) == (3, Preparation("pad", "bgr", camera))
    for given in (frames, frames.reshape(5, -1), camera.images(frames)):
        assert np.array_equal(model.class_sums(given), plain.class_sums(camera.images(frames)))
    assert np.array_equal(model.device_input(frames), frames)
    with pytest.raises(ClausewrightError, match="64x48 rgb565le"):
        model.class_sums(noise(5, 48, 64, 3))
    with pytest.raises(ClausewrightError, match="could not be told from"):
        replace(plain, preparation=Preparation(capture=Camera.of("8x6:bgr888", (6, 8))))


def test_keys_keep_the_order_of_floats():
    values = np.array([-np.inf, -3e38, -1, -1e-45, -0.0, 0, 1e-45, 1, 3e38, np.inf], np.float32)
    assert (np.diff(order_keys(values).astype(np.int64)) > 0).all()


@pytest.mark.parametrize("number", ["int16", "int32", "float32"])
def test_a_reading_counts_the_levels_that_it_reaches(number):
    levels = tuple(order_keys(np.array([-5, 2, 7], number)).tolist())
    readings = Readings(number, (levels, (), levels[1:]))
    table = [[-1e30, 0, 1.99], [-5, 9, 2], [6.5, -9, 7], [1e300, 0, -np.inf]]
    images = readings.images(table)
    assert images.reshape(4, 3).tolist() == [[0, 0, 0], [1, 0, 1], [2, 0, 2], [3, 0, 0]]
    assert np.array_equal(readings.images(readings.input_for(images)), images)
    with pytest.raises(ClausewrightError, match="feature 1 of row 0 is NaN"):
        readings.images([[0, np.nan, 0]])


@pytest.mark.parametrize(("features", "shape"), [(4, (1, 4)), (33, (2, 32)), (784, (28, 28)), (65_536, (512, 128))])
def test_readings_lie_in_rows(features, shape):
    assert Readings("int16", ((0,),) * features).image_shape == (*shape, 1)
