"""The transforms that are drawn, the images that they give, and their use in training."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.transform import warp

from clausewright.trainer import job, train
from clausewright.trainer.augmentation import GAIN_BITS, PLACE_BITS, UNCHANGED, Augmentation, mirrored, transform_images
from clausewright.trainer.checkpoints import Checkpoints
from clausewright.trainer.cpu.learner import CpuLearner
from support.models import random_images
from support.training import model_bytes, small_digits, small_recipe

shapes = pytest.mark.parametrize("shape", [(1, 1, 1), (1, 6, 3), (5, 1, 2), (7, 10, 1), (12, 9, 4)], ids=str)
EVERYTHING = {"mirror": True, "shift": 1, "light": 0.3, "warp": 0.1}


def drawn(shape, count=60, **amounts):
    """Images, and a variation of each."""
    images = random_images(np.random.default_rng(0), count, shape)
    return images, Augmentation(**{"mirror": False} | amounts).draw(np.arange(count), shape, "test")


@shapes
def test_no_augmentation_gives_the_chosen_images(shape):
    images, chosen = drawn(shape)[0][:, ::-1], np.array([5, 0, 5, 59])
    assert_array_equal(transform_images(images, UNCHANGED.draw(chosen, shape)), images[chosen])


@shapes
def test_mirroring_turns_about_half_of_the_images_left_to_right(shape):
    images, transforms = drawn(shape, 200, mirror=True)
    kept, turned = (
        (transform_images(images, transforms) == each).all((1, 2, 3)) for each in (images, images[:, :, ::-1])
    )
    assert (kept | turned).all() and min(kept.sum(), turned.sum()) > 70


@pytest.mark.parametrize("shape", [(3, 3, 3), (7, 10, 1)], ids=str)
def test_shifts_are_of_whole_pixels_evenly_each_way_and_reflect_at_the_border(shape):
    images, transforms = drawn(shape, 1000, shift=2)
    padded, moves = np.pad(images, ((0, 0), (2, 2), (2, 2), (0, 0)), "reflect"), transforms[:, [1, 4]] >> PLACE_BITS
    expected = [image[y:, x:][: shape[0], : shape[1]] for image, (y, x) in zip(padded, moves + 2, strict=True)]
    assert_array_equal(transform_images(images, transforms), expected)
    counts = np.unique(moves, axis=0, return_counts=True)[1]
    assert len(counts) == 25 and counts.min() > 20


@shapes
def test_the_largest_shifts_and_warps_read_only_their_own_image(shape):
    images = np.zeros((3, *shape), np.uint8)
    images[1] = 200
    transforms = Augmentation(mirror=True, shift=512, warp=0.5).draw(np.ones(300, int), shape)
    assert (transform_images(images, transforms) == 200).all()


@shapes
def test_a_mirrored_transform_gives_the_mirror_image(shape):
    images, transforms = drawn(shape, **EVERYTHING)
    assert_array_equal(
        transform_images(images, mirrored(transforms, shape[1])), transform_images(images, transforms)[:, :, ::-1]
    )


@pytest.mark.parametrize("shape", [(7, 10, 1), (12, 9, 3)], ids=str)
def test_a_warp_is_scikit_images_bilinear_one(shape):
    images, transforms = drawn(shape, 30, mirror=True, shift=1, warp=0.15)
    assert (transforms[:, 3] != 0).sum() > 10
    for image, varied, row in zip(
        images, transform_images(images, transforms), transforms / 2**PLACE_BITS, strict=True
    ):
        matrix = np.array([row[[6, 5, 4]], row[[3, 2, 1]], [0, 0, 1]])
        assert np.abs(varied - warp(image, matrix, order=1, mode="reflect", preserve_range=True)).max() <= 2.5


def test_a_warp_keeps_the_middle_in_place():
    images, transforms = drawn((7, 11, 1), mirror=True, warp=0.5)
    assert np.abs(transform_images(images, transforms)[:, 3, 5].astype(int) - images[:, 3, 5]).max() <= 2


@shapes
def test_moving_whole_pixels_and_blending_them_agree(shape):
    images, transforms = drawn(shape, mirror=True, shift=2, light=0.2)
    nudged = transforms.copy()
    # Far less than a step of blending, and towards the side on which it is rounded away.
    nudged[:, 1] += 1
    rows = (transforms[:, 1:2] >> PLACE_BITS) + np.arange(shape[0])
    inside = (rows >= 0) & (rows < shape[0] - 1) | (shape[0] == 1)
    assert_array_equal(transform_images(images, nudged)[inside], transform_images(images, transforms)[inside])


def test_light_scales_about_mid_grey_within_its_limits_and_saturates():
    ramps = np.tile(np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1), (300, 1, 1, 1))
    transforms = Augmentation(mirror=False, light=0.5).draw(np.arange(300), (16, 16, 1))
    gains, offsets = transforms[:, 7:].T[:, :, None] / 2**GAIN_BITS
    varied = transform_images(ramps, transforms).reshape(300, 256)
    assert_array_equal(varied, np.clip(np.floor(gains * np.arange(256) + offsets), 0, 255))
    assert 0.5 <= gains.min() < 0.55 and 1.45 < gains.max() <= 1.5
    assert 95 <= varied[:, 128].min() < 100 and 156 < varied[:, 128].max() <= 161


@pytest.mark.parametrize(("augment", "looks"), [(EVERYTHING, 3), ("none", 1)])
def test_each_epoch_of_each_specialist_has_fresh_transforms(augment, looks, monkeypatch):
    seen, set_images = [], CpuLearner.set_images

    def watched(self, view, images, transforms):
        seen.append((view.name, transforms.tobytes()))
        set_images(self, view, images, transforms)

    monkeypatch.setattr(CpuLearner, "set_images", watched)
    train(small_digits(), small_recipe(epochs=3, augment=augment), device="cpu")
    assert len(seen) == 3 * looks
    assert augment == "none" or len({transforms for _, transforms in seen}) == len(seen)


def test_an_augmented_job_resumes_to_the_same_bytes_with_other_threads(tmp_path, monkeypatch, capsys):
    recipe, save = small_recipe(augment=EVERYTHING), Checkpoints.save
    unbroken = train(small_digits(), recipe, threads=3).model

    def save_and_stop(self, job, checkpoint):
        save(self, job, checkpoint)
        if checkpoint.epochs == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Checkpoints, "save", save_and_stop)
        train(small_digits(), recipe, output=tmp_path / "m", threads=1)
    train(small_digits(), recipe, output=tmp_path / "m", threads=1)
    assert "Resuming: 2 of 12" in capsys.readouterr().err
    assert (tmp_path / "m").read_bytes() == model_bytes(unbroken, tmp_path)
    images = small_digits().test.images
    assert (unbroken.class_sums(images) != train(small_digits(), small_recipe()).model.class_sums(images)).any()
