"""Learning the weights, and quantising them to a few bits."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from clausewright import Geometry, Split, load_digits
from clausewright.parallel import no_progress
from clausewright.trainer.augmentation import UNCHANGED
from clausewright.trainer.compression.backend import CpuBackend
from clausewright.trainer.compression.importance import weight_norms
from clausewright.trainer.compression.quantisation import best_unit, quantise
from clausewright.trainer.compression.refit import ONE, probabilities
from clausewright.trainer.compression.schedule import StepRunner, plan
from clausewright.trainer.recipe import CompressionRecipe
from support.compression import THRESHOLD, losses, outputs, random_bank, refitted, softmax, state_loss, state_sums
from support.models import composite_of


@pytest.fixture(scope="module")
def split():
    """Classes of unequal size, and some wrong labels, so that the best weights are finite."""
    rng, digits = np.random.default_rng(0), load_digits().train
    labels = np.where(rng.random(len(digits)) < 0.3, rng.integers(10, size=len(digits)), digits.labels)
    return Split.from_arrays(digits.images, np.minimum(labels, 6))


@pytest.fixture(scope="module")
def state(split):
    return refitted(random_bank(np.random.default_rng(0), Geometry(8, 8, 1, 7, 7), 80, 7), split, epochs=30)


def test_integer_probabilities_are_the_softmax():
    sums = np.random.default_rng(0).normal(size=(300, 19)) * np.geomspace(0.01, 1000, 300)[:, None]
    assert_allclose(probabilities((sums * ONE).astype(np.int64)) / ONE, softmax(sums), atol=0.003)


def test_the_refit_comes_near_scikit_learns_logistic_regression(split, state):
    fired = outputs(state.banks[0], THRESHOLD.planes(split.images))
    best = LogisticRegression(C=30, max_iter=1000).fit(fired, split.labels)
    least = losses(best.decision_function(fired), split.labels).mean()
    assert 0.98 * least < state_loss(state, split) < 1.1 * least
    assert_allclose(state.banks[0].variances, fired.var(0), atol=0.01)


def test_fixed_clauses_keep_their_weights_and_the_others_make_up_for_them(split, state):
    fixed = np.arange(80) < 20
    harmed = replace(
        state, banks=[replace(state.banks[0], weights=state.banks[0].weights * ~fixed[:, None] + np.float32(1))]
    )
    mended = refitted(harmed, split, epochs=1, fixed=fixed)
    assert (mended.banks[0].weights[fixed] == 1).all() and state_loss(mended, split) < 0.95 * state_loss(harmed, split)


def test_sparsity_shrinks_the_small_rows_most(split, state):
    before, after = (
        weight_norms(each.banks[0].weights) for each in (state, refitted(state, split, epochs=6, sparsity=0.02))
    )
    order = np.argsort(before * np.sqrt(state.banks[0].variances))
    order = order[state.banks[0].variances[order] > 0.05]  # rare clauses learn too slowly to show it
    small, large = (after[part].sum() / before[part].sum() for part in (order[:15], order[-15:]))
    assert small < 0.8 * large < 0.8


@pytest.mark.parametrize("bits", range(2, 9))
def test_rounding_uses_its_bits_and_no_more_and_is_settled_after_once(bits):
    rng = np.random.default_rng(bits)
    weights = (rng.normal(size=(300, 5)) + rng.normal(0, 100, (300, 1))).astype(np.float32)
    unit = best_unit(weights, np.ones(300, np.float32), bits)
    steps = quantise(weights, unit, bits)
    assert (steps.min(), steps.max()) == (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    assert (steps * unit - weights).var(1).mean() < 3 / 4**bits
    assert not np.ptp(quantise(steps.astype(np.float32) * np.float32(unit), unit, bits) - steps, axis=1).any()
    assert np.abs(quantise(1000 * weights, unit, bits) + 0.5).max() < 2 ** (bits - 1)


def test_a_level_row_rounds_to_nothing():
    assert_array_equal(quantise(np.float32([[5, 5.01, 5], [0, 0, 0]]), 1.0, 2), 0)


def runner_for(state, split, bits):
    [bank] = state.banks
    model = composite_of(split.image_shape, replace(bank, weights=bank.weights.astype(int)).frozen(), classes=7)
    recipe = CompressionRecipe(bits=bits, priors="data")  # these classes are uneven, and the floats have no lead
    return StepRunner(model, split, recipe, UNCHANGED, CpuBackend(split.images, 1), 1)


def test_a_model_frozen_to_eight_bits_answers_as_its_floats_do(split, state):
    answers = runner_for(state, split, 8).freeze(state).predict(split.images)
    assert (answers == state_sums(state, split.images).argmax(1)).mean() > 0.98


def test_rounding_in_the_loop_beats_rounding_after_the_same_epochs_at_two_bits(split, state):
    """Copies of a clause can make up for each other's rounding."""
    looped = plain = refitted(state.banks[0][np.arange(200) % 10], split, epochs=4)
    runner = runner_for(plain, split, 2)
    for number, step in enumerate(step for step in plan(200, 200, runner.recipe) if step.fixed_share):
        looped = runner.run(looped, step, no_progress, number)
        plain = runner.run(plain, replace(step, fixed_share=0.0), no_progress, number)

    def lost(each):
        sums = runner.freeze(each).class_sums(split.images)
        least = min(losses(sums * scale, split.labels).mean() for scale in np.geomspace(0.002, 1, 100))
        return least - state_loss(plain, split)

    assert lost(looped) < 0.9 * lost(plain)
