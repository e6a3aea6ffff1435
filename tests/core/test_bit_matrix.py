"""Transposition, and the products of clause outputs with integers that rest on it."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import make_view
from clausewright.bit_matrix import class_sums, clause_sums, transpose_lines, transposed
from support.models import composite_of, plain_class_sums, random_images, random_specialist


def unpacked(packed):
    return np.unpackbits(packed.view(np.uint8), axis=-1, bitorder="little")


@pytest.mark.parametrize("count", [0, 1, 31, 33, 511, 512, 513, 1100])
def test_transposing_gives_each_image_its_bits_in_order_and_then_zeros(count):
    rng = np.random.default_rng(count)
    lines, order = rng.integers(256, size=(70, 64), dtype=np.uint8), rng.integers(70, size=count)
    bits = unpacked(transposed(lines, order))
    assert_array_equal(bits[:, :count], unpacked(lines)[order].T)
    assert bits.shape[1] >= count + 512 and not bits[:, count:].any()


@pytest.mark.parametrize(("images", "depth"), [(1, 1), (8, 1), (13, 2), (200, 32)])
def test_short_lines_fill_their_rows_and_nothing_around_them(images, depth):
    lines = np.random.default_rng(0).integers(256, size=(600 + 64, depth), dtype=np.uint8)[:600]
    around = np.full((images + 2, 2, 32), 7, np.uint32)
    transpose_lines(lines, np.arange(600), around[1:-1, 1])
    assert_array_equal(unpacked(around[1:-1, 1])[:, :600], unpacked(lines).T[:images])
    assert (around[:, 0] == 7).all() and (around[[0, -1]] == 7).all()


@pytest.mark.parametrize("clauses", [0, 1, 7, 9, 513, 1031])
@pytest.mark.parametrize("classes", [1, 15, 16, 17, 40])
def test_both_products_are_those_of_plain_matrices(clauses, classes):
    rng = np.random.default_rng(clauses)
    fired = rng.integers(256, size=(clauses, 64), dtype=np.uint8)
    weights, values = (rng.integers(-(2**20), 2**20, (rows, classes)) for rows in (clauses, 512))
    assert_array_equal(class_sums(fired, weights), unpacked(fired).T @ weights)
    assert_array_equal(clause_sums(fired, values), unpacked(fired) @ values)


@pytest.mark.parametrize("total", [1000, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**33])
def test_a_full_batch_has_the_class_sums_of_small_ones_up_to_and_past_32_bits(total):
    rng, shape, classes = np.random.default_rng(0), (3, 4, 1), 17
    specialist = random_specialist(rng, make_view("threshold"), shape, (2, 2), clauses=21, classes=classes, shared=True)
    # The first class gets `total` from a white image, on which every clause fires.
    clauses = replace(specialist.clauses, literals=specialist.clauses.literals & ~1)
    weights, live = specialist.weights.copy(), np.flatnonzero(clauses.live)
    weights[:, 0] = 2**31 - 1
    weights[live, 0] = (total + np.arange(len(live))) // len(live)
    model = composite_of(shape, replace(specialist, clauses=clauses, weights=weights, multiplier=3), classes=classes)
    images = random_images(rng, 512, shape)
    images[0] = 255
    sums = model.class_sums(images, threads=1)
    assert sums[0, 0] == 3 * total
    assert_array_equal(sums[-64:], plain_class_sums(model, images[-64:]))
    assert_array_equal(sums, np.concatenate([model.class_sums(part, threads=1) for part in np.split(images, 4)]))
