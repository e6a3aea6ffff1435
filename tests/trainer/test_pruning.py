"""Pruning literals from clauses, and planes from views."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import Geometry, make_view
from clausewright.inference import slice_planes
from clausewright.trainer.compression.importance import plane_subsets
from clausewright.trainer.compression.pruning import prune_literals, prune_planes, restore_planes
from support.compression import (
    bank_of,
    held,
    outputs,
    random_bank,
)
from support.photographs import photo_crops


@pytest.mark.parametrize(("most", "longest"), [(1, 9), (4, 9), (12, 9), (5, 150), (64, 150)])
def test_literal_pruning_keeps_as_many_of_a_clauses_own_literals_as_it_may(most, longest):
    rng, geometry = np.random.default_rng(0), Geometry(6, 6, 8, 5, 5)
    clauses = [rng.permutation(400)[:length] for length in (1, longest, 2, most, longest - 1)]
    bank = bank_of(geometry, clauses, np.zeros((5, 2)))
    short = prune_literals(bank, slice_planes(rng.random((512, 8, 6, 6)) < 0.5), most, 1)
    assert_array_equal(short.lengths, np.minimum(bank.lengths, most))
    assert all(set(new) <= set(old) for new, old in zip(held(short), held(bank), strict=True))
    assert short.literals.shape[1] == most and (short.boxes == bank.boxes).all()


def test_literal_pruning_drops_the_literals_that_matter_least():
    planes = np.random.default_rng(0).random((512, 6, 1, 1)) < np.reshape([0.99, 0.4, 1, 0.97, 0.5, 0.98], (6, 1, 1))
    bank = bank_of(Geometry(1, 1, 6, 1, 1), [range(0, 12, 2)], np.zeros((1, 2)))
    assert held(prune_literals(bank, slice_planes(planes), 2, 1)) == [[2, 8]]


@pytest.mark.parametrize("name", ["thermometer", "edges", "colour", "texture"])
def test_a_pruned_view_gives_the_kept_planes_and_its_clauses_mean_the_same_when_restored(name):
    rng, images = np.random.default_rng(0), photo_crops(8, (16, 18, 3))
    view = make_view(name).fitted(images)
    bank = random_bank(rng, Geometry(*view.output_shape((16, 18, 3)), 2, 3), 60, 2, view=view)
    whole, subsets = view.planes(images), plane_subsets(bank, rng.random(60), 3)
    assert [len(subset) for subset in subsets] == [whole.shape[1] * quarters // 4 for quarters in (4, 3, 2, 1)] + [1]
    for planes in [*subsets, tuple(np.flatnonzero(rng.random(whole.shape[1]) < 0.5).tolist())]:
        narrow = prune_planes(bank, planes, 3)
        bits = np.stack(list(narrow.view.bits(images.transpose(3, 1, 2, 0)))).transpose(3, 0, 1, 2)
        np.testing.assert_array_equal(bits, whole[:, planes])
        np.testing.assert_array_equal(outputs(restore_planes(narrow, planes, bank), whole), outputs(narrow, bits))
