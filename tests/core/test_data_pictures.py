"""Pictures and camera frames as they come, and `predict` treating them as training did."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from clausewright import Camera, ClausewrightError, load_dataset, load_split
from clausewright.capture.staging import encoded_frames
from clausewright.datasets import load_inputs, read_images, read_inputs
from support.data_files import Notes, assert_refused, encoded, model_for, npy_bytes, write
from support.photographs import photo_crops

[PHOTO] = photo_crops(1, (12, 16, 3))
GREY = PHOTO[..., :1]
INK = np.eye(12, 16, dtype=np.uint8)[..., None] * 255
PALETTE = Image.fromarray(PHOTO).quantize(16)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    return {"pixels": np.rot90(PHOTO).copy(), "exif": exif}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encoded(np.dstack([INK * 0] * 3 + [INK])), 255 - INK),
        (encoded(np.dstack([INK * 0 + 255, INK])), INK),
        (encoded(np.dstack([PHOTO, INK * 0 + 255])), PHOTO),
        (encoded(INK // 255, transparency=0), np.where(INK, 1, 255)),
        (encoded(Image.fromarray(INK[..., 0] > 0)), INK),
        (encoded(PALETTE), np.asarray(PALETTE.convert("RGB"))),
        (encoded(PALETTE, "GIF"), np.asarray(PALETTE.convert("RGB"))),
        (encoded(Image.fromarray(PHOTO).convert("CMYK"), "TIFF"), PHOTO),
        *((encoded(GREY.astype(np.uint16) * 257, kind), GREY) for kind in ("PNG", "TIFF", "PPM")),
        (encoded(GREY / np.float32(255), "TIFF"), GREY),
        (encoded(GREY.repeat(3, 2), "BMP"), GREY),
        *((encoded(kind=kind, lossless=True, **turned()), PHOTO) for kind in ("PNG", "TIFF", "WEBP")),
    ],
    ids=range(16),
)
def test_a_picture_of_any_kind(tmp_path, content, expected):
    assert_array_equal(load_split(write(tmp_path, {"a/1.PNG": content})).images, [expected])


def test_a_large_turned_jpeg_is_upright_and_shrunk(tmp_path):
    [photo] = photo_crops(1, (300, 400, 3))
    files = {
        "a/1.jpg": encoded(np.rot90(photo).copy(), "JPEG", quality=95, exif=turned()["exif"]),
        "a/2.png": encoded(photo),
    }
    split = load_dataset(write(tmp_path, files), console=(notes := Notes())).train
    assert split.image_shape == (32, 32, 3) and "32×32×3 from 300×400×3" in notes[0]
    assert abs(split.images[0].astype(int) - split.images[1]).mean() < 3


def test_grey_among_colour_and_an_odd_size(tmp_path):
    files = {"a/1.png": encoded(GREY), "a/2.png": encoded(PHOTO), "b/3.png": encoded(PHOTO.repeat(2, 0).repeat(2, 1))}
    assert_array_equal(load_split(write(tmp_path, files)).images, [GREY.repeat(3, 2), PHOTO, PHOTO])


def test_other_proportions_are_cropped_stretched_or_padded(tmp_path):
    write(tmp_path, {"a/1.png": encoded(np.array([[10, 10, 20, 20, 30, 30, 40, 40]] * 4, np.uint8))})

    def made(resize, size):
        return load_dataset(tmp_path, size=size, resize=resize).train.images[0, ..., 0].tolist()

    assert made("crop", (2, 2)) == [[20, 30]] * 2
    assert made("stretch", (2, 2)) == [[15, 35]] * 2
    assert made("pad", (4, 4)) == [[0] * 4, [10, 20, 30, 40], [10, 20, 30, 40], [0] * 4]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": (5, 7), "resize": "pad", "channel_order": "bgr"},
        {"size": (6, 6), "resize": "stretch", "grey": True},
    ],
)
def test_a_model_treats_pictures_and_arrays_as_its_training_did(tmp_path, options):
    photos = photo_crops(2, (12, 16, 3))
    folder = write(tmp_path / "data", {f"{index}/1.png": encoded(photo) for index, photo in enumerate(photos)})
    dataset = load_dataset(folder, **options)
    model, expected = model_for(dataset), dataset.train.images
    array = npy_bytes(photos[..., ::-1] if "channel_order" in options else photos)
    write(tmp_path, {"x.npy": array, "y.npy": npy_bytes([0, 1]), "small.npy": npy_bytes(photos[:, :4])})
    inputs, names = read_inputs([folder / "0/1.png", tmp_path / "x.npy", folder], model)
    assert_array_equal(inputs, expected[[0, 0, 1, 0, 1]])
    assert names[1:4] == [f"{tmp_path}/x.npy[0]", f"{tmp_path}/x.npy[1]", f"{folder}/0/1.png"]
    for path in (folder, tmp_path / "x.npy"):
        assert_array_equal(load_split(path, like=model).images, expected)
    assert_refused(tmp_path / "small.npy", "the model takes", lambda path: read_inputs([path], model))


def test_bgr_turns_pictures_round(tmp_path):
    write(tmp_path, {"a/1.png": encoded(PHOTO)})
    assert_array_equal(load_dataset(tmp_path, channel_order="bgr").train.images, [PHOTO[..., ::-1]])
    assert_array_equal(read_images([tmp_path / "a/1.png"], (12, 16, 3))[0], [PHOTO])


def test_zeros_and_ones_that_a_model_would_see_as_black_are_refused(tmp_path):
    model = model_for(load_dataset(write(tmp_path, {"a/1.png": encoded(INK), "b/1.png": encoded(GREY)})))
    write(tmp_path, {"whole.npy": npy_bytes(INK // 255), "float.npy": npy_bytes(INK / 255)})
    assert_array_equal(read_inputs([tmp_path / "float.npy"], model)[0], [INK])
    assert_refused(tmp_path / "whole.npy", "multiply by 255", lambda path: read_inputs([path], model))


def test_floats_of_zero_and_one_are_refused_by_a_model_of_dim_images(tmp_path):
    dataset = load_dataset(write(tmp_path, {"a/1.png": encoded(INK), "b/1.png": encoded(GREY)}))
    file = write(tmp_path, {"float.npy": npy_bytes(INK / 255)}) / "float.npy"
    assert_refused(file, "white or nearly black", lambda path: read_inputs([path], model_for(dataset, (4, 8, 12))))
    assert_array_equal(read_inputs([file], model_for(dataset, (1,)))[0], [INK])


@pytest.mark.parametrize(("text", "order"), [("520x24:rgb565be", "rgb"), ("40x24:yuyv", "bgr")])
def test_frames_and_pictures_of_frames_go_through_the_camera(tmp_path, text, order):
    camera = Camera.of(text, (8, 8), order, (4, 0, 24, 24))
    photos = np.tile(photo_crops(10, (24, 40, 3)), (1, 1, camera.frame_width // 40, 1))
    frames, labels = encoded_frames(camera, photos), npy_bytes([0] * 5 + [1] * 5)
    forms = {
        "raw": {"0/all.RAW": frames[:5].tobytes()} | {f"1/{i}.bin": frames[i].tobytes() for i in range(5, 10)},
        "pictures.zip": {f"{i // 5}/{i}.png": encoded(photos[i]) for i in range(10)},
        "frames.npz": {"x.npy": npy_bytes(frames), "y.npy": labels},
        "photos.npz": {"x.npy": npy_bytes(photos[..., ::-1] if order == "bgr" else photos), "y.npy": labels},
    }
    for name, files in forms.items():
        path = write(tmp_path / name, files)
        dataset = load_dataset(path, camera=text, size=(8, 8), crop=(4, 0, 24, 24), channel_order=order)
        assert_array_equal(dataset.train.images, camera.images(frames))
        assert (dataset.train.preparation.capture, dataset.train.preparation.resized_from) == (camera, None)
        model = model_for(dataset.with_test())
        if name != "photos.npz":
            assert_array_equal(load_inputs(path, model, 9), frames[dataset.train.test_mask()])
    inputs, names = read_inputs([tmp_path / "raw/0/all.RAW", tmp_path / "frames.npz"], model)
    assert_array_equal(inputs, np.concatenate([frames[:5], frames]))
    assert names[4].endswith("all.RAW[4]")
    write(tmp_path, {"crop.png": encoded(photos[0, :8, :8]), "short.raw": frames[0].tobytes()[1:]})
    inputs, _ = read_inputs([tmp_path / "crop.png", tmp_path / "raw/1/5.bin"], model)
    assert_array_equal(inputs, [photos[0, :8, :8, :: -1 if order == "bgr" else 1], camera.images(frames)[5]])
    assert_refused(tmp_path / "short.raw", "-byte frames", lambda path: read_inputs([path], model))


@pytest.mark.parametrize(
    "options",
    [
        {"crop": (0, 0, 4, 4)},
        {"channel_order": "bgr"},
        {"table": True},
        {"label_column": "a"},
        {"ignore_columns": ["a"]},
    ],
)
def test_an_option_without_effect_is_refused(tmp_path, options):
    with pytest.raises(ClausewrightError, match="does not apply"):
        load_dataset(write(tmp_path, {"a/1.png": encoded(GREY)}), **options)
