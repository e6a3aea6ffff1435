"""Augmentation that is "auto" is used only where it keeps the classes apart."""

import numpy as np
import pytest

from clausewright import ClausewrightError, Geometry, Split, load_digits, make_view
from clausewright.capture.quantiles import fit_readings
from clausewright.console import Console
from clausewright.preparation import Preparation
from clausewright.trainer import auto_augment, load_recipe
from clausewright.trainer.augmentation import AUTOMATIC, UNCHANGED, Augmentation, as_augmentation
from clausewright.trainer.auto_augment import choose_augmentation, resolve_augmentation
from clausewright.trainer.devices import Worker
from support.training import small_digits, small_recipe

MIRROR = Augmentation()


def resolved(wanted, split):
    view = make_view("edges").fitted(split.images)
    window = view, Geometry(*view.output_shape(split.image_shape), 3, 3)
    return choose_augmentation(wanted, None, split, None, window, Worker(1), 0, Console())


def noisy(patterns, each=60, noise=50):
    labels = np.arange(each * len(patterns)) % len(patterns)
    images = np.asarray(patterns)[labels] + np.random.default_rng(0).normal(0, noise, (len(labels), 8, 8))
    return Split.from_arrays(np.clip(images, 0, 255).astype(np.uint8), labels)


def arrows():
    right = np.full((8, 8), 60)
    right[3:5, 1:7] = right[2:6, 5] = right[1:7, 4] = 200
    return [right, right[:, ::-1]]


def symmetrical(count):
    halves = 60 + 140 * np.random.default_rng(1).integers(2, size=(count, 8, 4))
    return list(np.concatenate([halves, halves[:, :, ::-1]], axis=2))


def test_digits_are_not_mirrored_and_the_choice_is_printed(capsys):
    assert resolved(MIRROR, load_digits().train).mirror is False
    assert "Augmentation: no mirroring (chosen on" in capsys.readouterr().err


@pytest.mark.parametrize("count", [50, 300])
def test_a_few_digits_are_not_mirrored_by_luck(count):
    recipe = load_recipe(small_recipe(augment={}, specialist=[{"view": "edges", "window": 3}]))
    for seed in range(5):
        chosen = resolve_augmentation(
            recipe, load_digits().train[:count], None, None, Worker(1), seed, Console(quiet=True)
        )
        assert chosen.specialists[0].augment.mirror is False


@pytest.mark.parametrize("others", [0, 18])
def test_left_and_right_arrows_are_not_mirrored(others):
    assert resolved(MIRROR, noisy(arrows() + symmetrical(others))).mirror is False


def test_two_arrows_are_noticed_among_classes_that_gain_from_mirroring():
    digits, rng = load_digits().train, np.random.default_rng(0)
    images = np.where(rng.random((len(digits), 1, 1, 1)) < 0.5, digits.images, digits.images[:, :, ::-1])
    images = np.clip(images + rng.normal(0, 70, images.shape), 0, 255).astype(np.uint8)
    either_way, pair = Split.from_arrays(images, digits.labels), noisy(arrows())
    assert resolved(MIRROR, either_way).mirror is True
    both = Split.from_arrays(np.concatenate([images, pair.images]), np.concatenate([digits.labels, 10 + pair.labels]))
    assert resolved(MIRROR, both).mirror is False


def test_a_rare_arrow_is_not_mirrored_into_a_common_one():
    split = noisy(arrows(), each=300)
    assert resolved(MIRROR, split[(split.labels == 0) | (np.arange(600) < 30)]).mirror is False


def test_symmetrical_shapes_are_mirrored_where_that_helps():
    assert resolved(MIRROR, noisy(symmetrical(5), noise=150)).mirror is True


def test_shifts_are_refused_where_position_is_the_class():
    bars = [np.where(np.arange(8)[:, None] == row, 200, np.full((8, 8), 60)) for row in (2, 3, 4, 5)]
    chosen = resolved(AUTOMATIC, noisy(bars, noise=20))
    assert chosen.shift == 0


def test_shifts_are_used_where_shapes_wander():
    digits, rng = load_digits().train[:600], np.random.default_rng(0)
    images = [np.roll(image, rng.integers(-1, 2, 2), (0, 1)) for image in digits.images]
    assert resolved(Augmentation(mirror=False, shift="auto"), Split.from_arrays(images, digits.labels)).shift


def test_light_is_refused_where_brightness_is_the_class():
    split = noisy([np.full((8, 8), level) for level in (110, 120, 130, 140)], noise=10)
    assert resolved(Augmentation(mirror=False, light="auto"), split).light == 0


def test_with_one_image_a_class_nothing_is_chosen(capsys):
    assert resolved(AUTOMATIC, noisy(arrows(), each=1)) == Augmentation(mirror=False)
    assert "too few unrelated images" in capsys.readouterr().err


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("augment", ["none", {"shift": 1}, {"mirror": True}, {"mirror": False}], ids=str)
def test_the_callers_word_on_mirroring_is_final_and_needs_no_trial(mirror, augment, monkeypatch):
    monkeypatch.setattr(auto_augment, "_Trial", None)
    recipe = load_recipe(small_recipe(augment=augment, compress={}, specialist=[{"view": "edges", "window": 3}]))
    chosen = resolve_augmentation(recipe, small_digits().train, None, mirror, Worker(1), 0, Console())
    for each in (chosen.compress, *chosen.specialists):
        assert as_augmentation(each.augment) == Augmentation(mirror=mirror, shift=int("shift" in augment))


def table():
    rows = np.random.default_rng(0).normal(size=(40, 6))
    readings = fit_readings(rows)
    return Split(readings.images(rows), np.arange(40) % 2, ("a", "b"), Preparation(capture=readings))


def test_a_table_is_never_varied(monkeypatch):
    monkeypatch.setattr(auto_augment, "_Trial", None)
    recipe = load_recipe(small_recipe(augment="auto", compress={}, specialist=[{"view": "otsu", "window": "whole"}]))
    chosen = resolve_augmentation(recipe, table(), None, None, Worker(1), 0, Console())
    assert chosen.compress.augment == chosen.specialists[0].augment == UNCHANGED


@pytest.mark.parametrize(
    ("settings", "mirror", "wish"),
    [
        ({"augment": {"shift": 1}}, None, "asks for shifts"),
        ({"compress": {"augment": {"light": 0.1}}}, None, "asks for changes of light"),
        ({"mirror": True}, None, "has mirror = true"),
        ({}, True, "asks for mirroring"),
    ],
)
def test_asking_to_vary_a_table_is_an_error(settings, mirror, wish):
    recipe = load_recipe(small_recipe(**settings, specialist=[{"view": "otsu", "window": "whole"}]))
    with pytest.raises(ClausewrightError, match=f"{wish}.*the data is a table"):
        resolve_augmentation(recipe, table(), None, mirror, Worker(1), 0, Console())


def test_no_mirroring_is_refused_for_a_recipe_that_trains_on_mirror_images():
    with pytest.raises(ClausewrightError, match="specialist 'mirrored' has mirror = true"):
        resolve_augmentation(load_recipe(small_recipe()), small_digits().train, None, False, Worker(1), 0, Console())
