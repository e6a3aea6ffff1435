"""A recipe like the default one, with every stage on, on data that is unlike CIFAR-10."""

import numpy as np
import pytest

from clausewright import ClausewrightError, Composite, Split, evaluate
from clausewright.trainer import compress, train
from clausewright.trainer.compression import schedule
from support.compression import QUICK, assert_within, digits_model
from support.models import random_images
from support.training import small_digits

RECIPE = {
    "sized_for": 100,
    "augment": "auto",
    "clauses_per_class": 10,
    "T": 10,
    "s": 3,
    "epochs": 2,
    "compress": {"clauses": 60, "bits": 4, "literals": 5, "rounds": 1, "twins": True},
    "specialist": [{"view": "edges", "window": 3}, {"view": "contrast", "window": "whole"}],
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def short_epochs(monkeypatch):
    monkeypatch.setattr(schedule, "_SHORTEST_EPOCH", 1024)


def noisy_copies(shape, labels):
    """Each class is a random pattern of up to 4×4 blocks."""
    rng, labels = np.random.default_rng(0), np.asarray(labels)
    patterns = random_images(rng, labels.max() + 1, (4, 4, shape[2]))
    images = patterns[:, np.arange(shape[0]) * 4 // shape[0]][:, :, np.arange(shape[1]) * 4 // shape[1]][labels]
    images = np.clip(images + rng.integers(-6, 7, images.shape), 0, 255)
    return Split.from_arrays(images, labels, [f"class {k}" for k in range(labels.max() + 1)])


CASES = {
    "1×1": ((1, 1, 3), np.arange(60) % 2),
    "2×3, grey and alpha": ((2, 3, 2), np.arange(60) % 3),
    "RGBA": ((5, 4, 4), np.arange(60) % 3),
    "40 classes": ((4, 4, 3), np.arange(400) % 40),
    "a class with no images": ((4, 4, 1), np.arange(60) % 2 * 2),
    "three images": ((4, 4, 1), [0, 1, 1]),
    "one image a class": ((4, 4, 1), [0, 1, 2]),
    "96×96": ((96, 96, 1), np.arange(20) % 2),
}


@pytest.mark.parametrize("case", CASES)
def test_it_learns(case, tmp_path):
    split = noisy_copies(*CASES[case])
    recipe = RECIPE | ({"augment": "none", "specialist": RECIPE["specialist"][:1]} if case == "96×96" else {})
    train(split, recipe, threads=1).model.save(tmp_path / "m")
    model = Composite.load(tmp_path / "m")
    assert_within(model, 120, literals=5, bits=4)
    assert evaluate(model, split, include_learned=True).accuracy >= 0.9


def test_random_labels_give_a_model_that_is_right_by_chance_on_other_images():
    rng = np.random.default_rng(0)
    split = Split.from_arrays(random_images(rng, 700, (4, 4, 1)), rng.integers(2, size=700))
    model = train(split[:300], RECIPE, threads=1).model
    assert_within(model, 60, literals=5, bits=4)
    assert 0.4 < evaluate(model, split[300:]).accuracy < 0.6


def test_constant_images_are_refused_for_training():
    with pytest.raises(ClausewrightError, match="the same bits for every training image"):
        train(Split.from_arrays(np.full((20, 5, 5), 9), np.arange(20) % 2), RECIPE)


@pytest.mark.parametrize("value", [0, 255])
def test_compressing_on_constant_images_with_the_datas_priors_leaves_the_commonest_class(value):
    labels = np.where(np.arange(50) < 30, 7, np.arange(50) % 10)
    split = Split(np.full((50, 8, 8), value, np.uint8), labels, small_digits().train.class_names)
    model = compress(digits_model(), split, 30, **QUICK | {"augment": "auto", "priors": "data"}).model
    assert (model.predict(split.images) == 7).all()
