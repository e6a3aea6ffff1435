"""The kernels that score literals and accept changes, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from clausewright import Geometry
from clausewright.inference import slice_planes
from clausewright.trainer.compression import backend, refinement
from clausewright.trainer.compression.backend import CpuScorer
from clausewright.trainer.compression.scoring import MOST_REPEATS, accept_changes, patch_layout
from support.compression import losses, matches, outputs, packed, random_bank, softmax

GEOMETRIES = {
    "ordinary": Geometry(6, 7, 8, 3, 2),
    "odd planes": Geometry(5, 4, 13, 2, 3),
    "many planes": Geometry(2, 3, 300, 1, 2),
    "one pixel": Geometry(1, 1, 1, 1, 1),
    "one patch": Geometry(4, 5, 3, 4, 5),
    "one row": Geometry(1, 9, 2, 1, 3),
    "one column": Geometry(9, 1, 2, 2, 1),
    "wide window": Geometry(2, 40, 9, 2, 35),
    "widest": Geometry(1, 512, 1, 1, 1),
    "tallest": Geometry(512, 2, 1, 1, 2),
    "large": Geometry(30, 41, 1, 2, 2),
}


def predictions_of(sums, labels, importance):
    rows = np.column_stack([softmax(sums), np.eye(sums.shape[1])[labels], importance])
    return np.ascontiguousarray(rows.reshape(-1, 16, rows.shape[1]).transpose(0, 2, 1), np.float32)


def scorer_of(geometry, planes):
    sliced = [slice_planes(batch) for batch in np.split(planes, len(planes) // 512)]
    return CpuScorer([sliced], [[patch_layout(geometry).strings(batch) for batch in sliced]], 1)


def firing_with_each_feature(geometry, planes, found):
    """(images, negated, features), from where a clause holds. The pixels' features come before the positions'."""
    image, y, x = np.nonzero(found)
    windows = sliding_window_view(planes, (geometry.window_height, geometry.window_width), (2, 3))
    pixels = windows[image, :, y, x].transpose(0, 2, 3, 1).reshape(len(image), geometry.pixel_features)
    past = [at[:, None] > np.arange(size - 1) for at, size in zip((y, x), found.shape[1:], strict=True)]
    features, firing = np.concatenate([pixels, *past], 1), np.zeros((len(planes), 2, geometry.features), bool)
    for number in np.unique(image):
        own = features[slice(*np.searchsorted(image, [number, number + 1]))]
        firing[number] = own.any(0), ~own.all(0)
    return firing


@pytest.mark.parametrize("name", GEOMETRIES)
def test_every_literal_and_box_side_costs_the_repeats_of_the_images_that_it_would_fire_on(name, monkeypatch):
    geometry, rng, count = GEOMETRIES[name], np.random.default_rng(0), 1024
    density = rng.choice([0.02, 0.5, 0.98], (count, 1, 1, 1))
    planes = rng.random((count, geometry.planes, geometry.height, geometry.width)) < density
    bank = random_bank(rng, geometry, 3, 3, lengths=(0, 3))
    predictions = predictions_of(
        rng.normal(size=(count, 3)), rng.integers(3, size=count), rng.choice([0, 1, 1, 300], count)
    )
    sample, fired = scorer_of(geometry, planes), packed(outputs(bank, planes))
    count_batch, repeats = backend.count_batch, np.zeros((len(bank), 2, 512), np.int64)

    def one_parent_at_a_time(sliced, strings, predictions, fired, parents, reading, scratch, counters, totals):
        for parent in range(len(counters)):
            own = slice(parent, parent + 1)
            single = type(parents)(*(array[own] for array in parents))
            count_batch(sliced, strings, predictions, fired[own], single, reading, scratch, counters[own], totals[own])
            repeats[parent, int(sliced is sample.planes[0][1])] = np.clip(scratch.repeats, -MOST_REPEATS, MOST_REPEATS)

    costs, unchanged = refinement._score(bank, fired, sample, 0, predictions, 1.0, "seed")
    monkeypatch.setattr(backend, "count_batch", one_parent_at_a_time)
    refinement._score(bank, fired, sample, 0, predictions, 1.0, "seed")
    assert {-MOST_REPEATS, -1, 0, 1, MOST_REPEATS} <= set(repeats.flat)
    for parent, own in enumerate(repeats.reshape(len(bank), count)):
        found = matches(bank, parent, planes)
        assert unchanged[parent] == own @ found.any((1, 2))
        assert_array_equal(costs[parent], np.tensordot(own, firing_with_each_feature(geometry, planes, found), 1))


def test_counted_costs_are_the_true_changes_of_loss_on_average():
    geometry, rng, count = Geometry(3, 3, 2, 2, 2), np.random.default_rng(0), 2048
    planes, bank = rng.random((count, 2, 3, 3)) < 0.5, random_bank(rng, geometry, 4, 3)
    fired, labels, others = outputs(bank, planes), planes[:, 0, 1, 1].astype(int), rng.normal(size=(count, 3))
    sums, detail = others + fired @ bank.weights, 4.0
    predictions = predictions_of(sums, labels, np.ones(count))
    costs, _ = refinement._score(bank, packed(fired), scorer_of(geometry, planes), 0, predictions, detail)
    for parent, weights in enumerate(bank.weights):
        without = sums - fired[:, parent, None] * weights
        changes = (losses(without + weights, labels) - losses(without, labels)) * detail
        firing = firing_with_each_feature(geometry, planes, matches(bank, parent, planes))
        expected = np.tensordot(changes, firing, 1) / np.linalg.norm(weights - weights.mean())
        assert_allclose(costs[parent], expected, atol=2 * np.sqrt(count))
    assert np.abs(costs).max() > 20 * np.sqrt(count)


def test_the_cheapest_candidate_is_the_literal_or_box_side_that_is_added():
    geometry, rng = Geometry(4, 6, 2, 2, 2), np.random.default_rng(0)
    planes, parent = rng.random((200, 2, 4, 6)) < 0.4, random_bank(rng, geometry, 2, 2, lengths=(1, 1))
    for clause in range(2):
        parents, costs = parent[np.full(geometry.literals, clause)], -np.eye(geometry.literals, dtype=np.int32)
        tight = refinement._tightened(parents, costs.reshape(len(parents), 2, -1), np.zeros(len(parents), np.int32))
        expected = firing_with_each_feature(geometry, planes, matches(parent, clause, planes))
        assert_array_equal(outputs(tight, planes), expected.reshape(len(planes), -1))


@pytest.mark.parametrize("classes", [2, 19])
def test_a_gain_is_the_true_fall_in_loss_after_the_changes_taken_before_it(classes):
    rng, count, clauses = np.random.default_rng(0), 1024, 12
    bank = random_bank(rng, Geometry(1, 1, 1, 1, 1), clauses, classes)
    bank = replace(bank, weights=2 * bank.weights)
    fired, labels, importance = rng.random((count, clauses)) < 0.3, rng.integers(classes, size=count), rng.random(count)
    rows = rng.permutation(clauses)[:9]
    proposed = fired[:, rows] ^ (rng.random((count, len(rows))) < 0.1)
    predictions, held = predictions_of(fired @ bank.weights, labels, importance), packed(fired)
    min_gains, gains = np.resize(np.float32([-1000, 0, 1000]), len(rows)), np.zeros(len(rows), np.float32)
    halves = packed(proposed).view(np.uint16), held.view(np.uint16)
    accept_changes(
        predictions, refinement.votes_of(bank[rows]), rows, min_gains, *halves, np.zeros(16, np.float32), gains
    )

    for index, row in enumerate(rows):
        changed = fired.copy()
        changed[:, row] = proposed[:, index]
        gain = importance @ (losses(fired @ bank.weights, labels) - losses(changed @ bank.weights, labels))
        assert gains[index] == pytest.approx(gain, abs=0.01)
        fired = changed if gain > min_gains[index] else fired
    assert_array_equal(held, packed(fired))
    assert_allclose(predictions, predictions_of(fired @ bank.weights, labels, importance), atol=1e-5)
