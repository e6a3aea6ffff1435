"""The oracle against the rule as published, and the random draws against their distributions."""

import numpy as np
import pytest

from clausewright import Geometry
from clausewright.trainer import learning_rule
from clausewright.trainer.randomness import coin_table, draw_epoch
from support.learning import rule

CLAUSES = 4000  # copies of one situation, so that frequencies show


def one_step(start, *, planes=(1, 0), window=2, weight=1, **settings):
    """Class 0 is the target, and every sum is 0, so p = 1/2. Gives the changes, by class and sign."""
    geometry = Geometry(1, len(planes), 1, 1, window)
    settings = rule(2 * CLAUSES, T=10**6, s=4.0, **settings)
    states = np.tile(start, (4 * CLAUSES, 1))
    weights = np.tile(np.repeat([weight, -weight], CLAUSES), 2)
    before = weights.copy()
    epoch = draw_epoch(0, 1, np.array([0]), 2, len(states), settings.drop)
    image = np.array(planes, bool).reshape(1, 1, 1, -1)
    learning_rule.learn_epoch(geometry, settings, states, weights, image, epoch, coin_table(0, settings.s, 16))
    return (states - start).reshape(4, CLAUSES, -1).mean(1), (weights - before).reshape(4, CLAUSES).mean(1)


@pytest.mark.parametrize(
    ("start", "settings", "type_one", "type_two"),
    [
        # The literals are x0, x1, ¬x0 and ¬x1, of which the first and the last are true.
        ([128, 50, 50, 50], {}, [1, -1 / 4, -1 / 4, 1], [0, 1, 1, 0]),
        ([50, 50, 50, 50], {}, [1, -1 / 4, -1 / 4, 1], [0, 1, 1, 0]),  # an empty clause fires
        ([128, 50, 50, 50], {"boosted": False}, [3 / 4, -1 / 4, -1 / 4, 3 / 4], [0, 1, 1, 0]),
        ([50, 128, 50, 50], {}, [-1 / 4] * 4, [0] * 4),  # it does not fire
        ([128, 50, 50, 128], {"budget": 2}, [1, -1 / 4, -1 / 4, 1], [0, 1, 1, 0]),
        ([128, 50, 50, 128], {"budget": 1}, [-1 / 4] * 4, [0, 1, 1, 0]),
        ([255, 0, 0, 255], {}, [0] * 4, [0, 1, 1, 0]),
        ([128, 50, 50, 50], {"drop": 0.5}, [1 / 2, -1 / 8, -1 / 8, 1 / 2], [0, 1 / 2, 1 / 2, 0]),
    ],
)
def test_feedback_follows_the_table(start, settings, type_one, type_two):
    changes, _ = one_step(start, **settings)
    np.testing.assert_allclose(2 * changes, [type_one, type_two, type_two, type_one], atol=0.06)


def test_the_patch_is_drawn_uniformly_from_those_that_match():
    # The clause is "the pixel is set", which holds at x = 0, 2 and 3. Type II raises x > t where it is false.
    changes, _ = one_step([50, 50, 50, 128, 50, 50, 50, 50], planes=(1, 0, 1, 1), window=1)
    np.testing.assert_allclose(2 * changes[1, :3], [1 / 3, 1 / 3, 2 / 3], atol=0.06)


def test_weights_move_towards_the_example_and_never_across_one():
    firing, silent = [128, 50, 50, 50], [50, 128, 50, 50]
    np.testing.assert_allclose(one_step(firing, weight=3)[1], [0.5, 0.5, -0.5, -0.5], atol=0.03)
    np.testing.assert_allclose(one_step(firing)[1], [0.5, 0, 0, -0.5], atol=0.03)
    assert not one_step(silent, weight=3)[1].any() and not one_step(firing, weighted=False)[1].any()


@pytest.mark.parametrize("s", [1, 3.9, 10, 1000])
def test_one_coin_in_s_is_set(s):
    assert np.bitwise_count(coin_table(3, s, 48)[:-48]).mean() / 32 == pytest.approx(1 / s, rel=0.002)


def test_an_epoch_shuffles_the_images_and_draws_other_classes_evenly():
    labels = np.arange(20_000) % 5
    epoch, later = (draw_epoch(0, number, labels, 5, 10, 0) for number in (1, 2))
    assert sorted(epoch.images) == list(range(20_000)) and (epoch.targets == labels[epoch.images]).all()
    assert abs(np.corrcoef([epoch.images, later.images, np.arange(20_000)]) - np.eye(3)).max() < 0.03
    pairs = np.bincount(5 * epoch.targets + epoch.others, minlength=25).reshape(5, 5)
    np.testing.assert_allclose(pairs, 1000 * (1 - np.eye(5)), rtol=0.1)
