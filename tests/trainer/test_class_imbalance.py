"""Uneven classes get an equal say, unless the recipe asks for the data's own priors."""

import numpy as np
import pytest

from clausewright import ClausewrightError, Split, evaluate, load_digits
from clausewright.trainer import Target, class_imbalance, compress, job, load_recipe, train, tune
from clausewright.trainer.class_imbalance import balanced_indices, balanced_sample, needs_balancing
from clausewright.trainer.compression import schedule
from clausewright.trainer.compression.refit import Validation
from clausewright.trainer.devices import Worker
from support.compression import QUICK
from support.training import model_bytes, small_digits

VOTING = {"clauses_per_class": 20, "T": 8, "s": 3, "epochs": 4, "specialist": [{"view": "thermometer", "window": 6}]}
COMPRESSING = VOTING | {"augment": "none", "compress": {"clauses": 40, "rounds": 2}}
LABELS = np.repeat([0, 2, 3], [100, 7, 1])

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def short_epochs(monkeypatch):
    monkeypatch.setattr(schedule, "_SHORTEST_EPOCH", 2048)


def threes_and_eights(threes, eights, seed=0):
    """So noisy that many could be either."""
    digits, rng = load_digits().train, np.random.default_rng(seed)
    chosen = [rng.choice(np.flatnonzero(digits.labels == digit), count) for digit, count in ((3, threes), (8, eights))]
    split = digits[np.concatenate(chosen)]
    images = np.clip(split.images + rng.normal(0, 120, split.images.shape), 0, 255).astype(np.uint8)
    return Split.from_arrays(images, split.labels)


def learned(recipe, split=None, **options):
    return train(split or threes_and_eights(600, 30), recipe, threads=1, curve_images=8, **options).model


def score(model):
    return evaluate(model, threes_and_eights(500, 500, seed=1), threads=1).balanced_accuracy


@pytest.mark.parametrize(
    ("counts", "uneven"), [([6742, 5421], False), ([3, 0, 2], False), ([151, 100], True), ([9, 9, 1], True)]
)
def test_what_counts_as_uneven(counts, uneven):
    labels = np.repeat(np.arange(len(counts)), counts)
    assert needs_balancing(labels, "equal") is uneven and not needs_balancing(labels, "data")


def test_a_draw_has_as_many_of_each_class_and_repeats_no_more_than_it_must():
    drawn = balanced_indices(LABELS, 90, "seed")
    times = np.bincount(drawn, minlength=len(LABELS))
    assert np.bincount(LABELS[drawn]).tolist() == [30, 0, 30, 30]
    assert set(times[LABELS == 0]) == {0, 1} and set(times[LABELS == 2]) == {4, 5}


def test_over_the_epochs_no_image_is_left_out_and_no_class_always_has_the_spare_place():
    drawn = np.concatenate([balanced_indices(LABELS, 4, epoch) for epoch in range(900)])
    assert len(set(drawn)) == len(LABELS)
    np.testing.assert_allclose(np.bincount(LABELS[drawn])[[0, 2, 3]], 1200, atol=60)


def test_a_sample_keeps_the_rare_images_once_each():
    split = Split(np.zeros((len(LABELS), 1, 1), np.uint8), LABELS, tuple("abcd"))
    assert np.bincount(balanced_sample(split, 30).labels).tolist() == [10, 0, 7, 1]


def test_only_a_rare_class_that_wins_its_own_images_gets_a_higher_bias():
    sums, labels = np.diag([10.0, 10, 10, -10, 0])[:4], np.arange(4)
    counts = np.array([90_000, 9000, 9, 9, 0])
    bias = class_imbalance.logit_adjustment(sums, labels, 10 * np.eye(5), np.full(5, 0.4), counts)
    assert bias[0] == bias[3] == bias[4] == 0 and 0 < bias[1] < 0.1 and 5 < bias[2] < 10


def test_validation_gives_each_class_the_same_say():
    split = threes_and_eights(40, 2)
    plain, balanced = (Validation(split, Worker(1).backend(split.images), flag) for flag in (False, True))
    values = split.labels.astype(np.float32)
    assert (plain.mean(values), balanced.mean(values)) == pytest.approx((2 / 42, 0.5))
    assert plain.standard_error(values) == pytest.approx(values.std() / np.sqrt(42))


@pytest.mark.parametrize("more", [{}, {"mirror": True}, {"augment": {"mirror": False, "light": 0.1}}], ids=str)
def test_specialists_learn_the_rare_class(more, capsys):
    equal = score(learned(VOTING | more))
    assert "from 30 to 600 training images" in capsys.readouterr().err
    assert equal > score(learned(VOTING | more | {"priors": "data"})) + 0.1
    assert "equal say" not in capsys.readouterr().err


def test_balanced_drawing_and_logit_adjustment_each_help_a_compressed_model(monkeypatch):
    equal, as_data = score(learned(COMPRESSING)), score(learned(COMPRESSING | {"priors": "data"}))
    monkeypatch.setattr(class_imbalance, "_MOST_ADJUSTMENT", 0)
    assert equal > 0.72 and equal > max(as_data, score(learned(COMPRESSING))) + 0.05


def test_compressing_for_a_target_finds_the_rare_class_that_the_model_ignored():
    split, model = threes_and_eights(600, 30), learned(VOTING | {"priors": "data"})
    target = Target("a small board", lambda model: model.clause_count <= 20)
    small = compress(model, split, target=target, tail=False, priors="equal", **QUICK | {"augment": "auto"}).model
    assert score(small) > score(model) + 0.1


def test_on_even_data_the_priors_change_no_class_sum():
    split = small_digits().train
    first, second = (learned(COMPRESSING | {"priors": priors}, split) for priors in ("equal", "data"))
    np.testing.assert_array_equal(first.class_sums(split.images), second.class_sums(split.images))
    assert all("priors" not in specialist.settings for specialist in learned(VOTING, split).specialists)


def test_more_epochs_end_as_an_unbroken_run_does_on_any_threads(tmp_path, capsys):
    split, output = threes_and_eights(200, 10), tmp_path / "m"
    learned(VOTING, split, epochs=2, output=output, keep_checkpoints=True)
    train(split, COMPRESSING, output=output, threads=3)
    assert "Resuming: 2 of 4" in capsys.readouterr().err
    assert output.read_bytes() == model_bytes(learned(COMPRESSING, split), tmp_path)


def test_tuning_does_not_reward_ignoring_the_rare_class(tmp_path, monkeypatch):
    freeze = job.Job.freeze
    monkeypatch.setattr(job.Job, "freeze", lambda self, automata, weights: freeze(self, automata, 0 * weights))
    options = {"output": tmp_path / "tuned.toml", "trials": 1, "epochs": 1, "threads": 1}
    equal, as_data = (
        tune(threes_and_eights(190, 10), VOTING | {"priors": priors}, **options).specialists[0]
        for priors in ("equal", "data")
    )
    assert (equal.accuracy, as_data.accuracy) == (0.5, 0.95)


def test_priors_reach_compression_and_survive_saving(tmp_path):
    for recipe in (COMPRESSING, VOTING):
        chosen = load_recipe(recipe | {"priors": "data"}).compressing(clauses=9)
        chosen.save(tmp_path / "recipe.toml")
        assert chosen.compress.priors == "data" and load_recipe(tmp_path / "recipe.toml") == chosen
    with pytest.raises(ClausewrightError, match=r"'flat'.*priors"):
        load_recipe(VOTING | {"priors": "flat"})
