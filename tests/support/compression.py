"""Small banks, samples and runs for the tests of compression."""

from dataclasses import replace
from functools import cache

import numpy as np

from clausewright import Geometry, Split, make_view
from clausewright.trainer import train
from clausewright.trainer.augmentation import UNCHANGED
from clausewright.trainer.compression.backend import CpuBackend
from clausewright.trainer.compression.refinement import draw_sample
from clausewright.trainer.compression.refit import refit
from clausewright.trainer.compression.state import NO_LITERAL, Bank, CompressionState
from support.training import small_digits, small_recipe

THRESHOLD = make_view("threshold")
QUICK = {"rounds": 1, "augment": "none", "device": "cpu", "threads": 1}
"""For `compress`."""


def literal(geometry, row, column, plane=0, negated=False):
    return 2 * ((row * geometry.window_width + column) * geometry.planes + plane) + negated


def bank_of(geometry, clauses, weights, *, boxes=None, width=None, view=THRESHOLD, name="bank"):
    """`clauses` are lists of literals."""
    literals = np.full((len(clauses), width or max(1, *map(len, clauses))), NO_LITERAL, np.int32)
    for row, clause in zip(literals, clauses, strict=True):
        row[: len(clause)] = clause
    boxes = [(0, geometry.patch_rows, 0, geometry.patch_columns)] * len(clauses) if boxes is None else boxes
    rows = literals, np.array(boxes, np.int16), np.asarray(weights), np.full(len(clauses), 0.25, np.float32)
    return Bank(name, view, geometry, {}, *rows)


def random_bank(rng, geometry, count, classes, *, lengths=(1, 3), width=4, view=THRESHOLD):
    """With float weights. Every other box is whole."""
    sizes = rng.integers(*lengths, count, endpoint=True)
    clauses = [rng.integers(2 * geometry.pixel_features, size=size) for size in sizes]
    sides = geometry.patch_rows, geometry.patch_columns
    boxes = np.concatenate([np.sort(rng.integers(side, size=(count, 2))) + np.array([0, 1]) for side in sides], 1)
    boxes[::2] = 0, sides[0], 0, sides[1]
    weights = rng.normal(0, 0.5, (count, classes)).astype(np.float32)
    return bank_of(geometry, clauses, weights, boxes=boxes, width=width, view=view)


def matches(bank, clause, planes):
    """(images, patch rows, patch columns): where one clause holds."""
    geometry = bank.geometry
    top, bottom, left, right = bank.boxes[clause]
    found = np.zeros((len(planes), geometry.patch_rows, geometry.patch_columns), bool)
    found[:, top:bottom, left:right] = True
    for code in bank.literals[clause][bank.literals[clause] != NO_LITERAL]:
        row, column, plane = np.unravel_index(
            code // 2, (geometry.window_height, geometry.window_width, geometry.planes)
        )
        found &= planes[:, plane, row:, column:][:, : geometry.patch_rows, : geometry.patch_columns] != code % 2
    return found


def outputs(bank, planes):
    """(images, clauses)."""
    return np.stack([matches(bank, clause, planes).any((1, 2)) for clause in range(len(bank))], axis=1)


def packed(fired):
    """From (images, clauses) to (batches, clauses, 64)."""
    batches = fired.reshape(-1, 512, fired.shape[1]).transpose(0, 2, 1)
    return np.ascontiguousarray(np.packbits(batches, axis=2, bitorder="little"))


def softmax(sums):
    shares = np.exp(sums - sums.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


def losses(sums, labels):
    return -np.log(softmax(sums)[np.arange(len(labels)), labels])


def state_sums(state, images):
    sums = sum(
        outputs(bank, bank.view.planes(images)) @ bank.weights.astype(float) for bank in state.banks if len(bank)
    )
    return sums - sums.mean(0) + state.centre / 2**16


def state_loss(state, split):
    return losses(state_sums(state, split.images), split.labels).mean()


def plain_epoch(split, length, seed=0):
    return UNCHANGED.draw(np.random.default_rng(seed).permutation(length) % len(split), split.image_shape)


def refitted(state, split, epochs=3, **options):
    """`state` may be a bank, to start from no weights."""
    if isinstance(state, Bank):
        state = CompressionState(
            [replace(state, weights=np.zeros_like(state.weights))], np.zeros(len(split.class_names), np.int64)
        )
    learning_rates = np.linspace(1, 0, epochs + 1).tolist()
    for epoch in range(epochs):
        transforms, pair = plain_epoch(split, 16384, epoch), tuple(learning_rates[epoch : epoch + 2])
        state, _ = refit(state, CpuBackend(split.images, 1), transforms, split.labels, pair, **options)
    return state


def sample_of(state, split, threads=1):
    """Every image once, and the banks' outputs on them."""
    backend, misses = CpuBackend(split.images, threads), np.ones(len(split), np.float32)
    return draw_sample(state, split, plain_epoch(split, len(split)), misses, backend, "test")


def planted(pattern, count=2048):
    """Random bits, of class 1 where the 3×3 window `pattern` occurs, and that window's geometry."""
    geometry = Geometry(4, 5, 1, 3, 3)
    images = 255 * np.random.default_rng(0).integers(2, size=(count, 4, 5, 1), dtype=np.uint8)
    bank = bank_of(geometry, [[literal(geometry, *each) for each in pattern]], [[0, 0]])
    return Split.from_arrays(images, outputs(bank, THRESHOLD.planes(images))[:, 0]), bank


@cache
def digits_model():
    """Of 300 clauses: one specialist has a window, one is flat on a host view, and one is mirrored."""
    return train(small_digits(), small_recipe(), quiet=True).model


def assert_within(model, clauses, literals, bits):
    assert model.clause_count <= clauses
    for specialist in model.specialists:
        assert specialist.clauses.lengths.max() <= literals and specialist.multiplier == 1
        assert -(2 ** (bits - 1)) <= specialist.weights.min() and specialist.weights.max() < 2 ** (bits - 1)


def held(bank):
    return [sorted(row[row >= 0].tolist()) for row in bank.literals]
