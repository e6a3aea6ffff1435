"""Makes new clauses where the loss is."""

from dataclasses import replace

import numpy as np

from clausewright.arrays import Bytes, Floats, Integers
from clausewright.clauses import decode_literals
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from ..randomness import uniform
from .bank import Bank, Banks, all_weights, with_weights
from .feed import Feed
from .refinement import refine
from .sample import Sample

_SEED_LITERALS, _TRIED = 3, 12
_STEPS = 3
_TRIAL_SPREAD, _FIRST_SPREAD = 0.1, 0.01


def seeds(like: Bank, sliced: list[Bytes], images: Integers, *seed: object) -> Bank:
    """For each of `images`, a clause with no weights that matches a random patch of it, by a few rare literals."""
    geometry, count = like.geometry, len(images)
    sizes = np.array([geometry.patch_rows, geometry.patch_columns])
    corner, before, after = (uniform((3, count, 2), *seed, "box") * sizes).astype(np.int64)
    boxes = np.stack([np.maximum(corner - before, 0), np.minimum(corner + 1 + after, sizes)], axis=2)
    features = (uniform((count, _TRIED), *seed, "literals") * geometry.pixel_features).astype(np.int32)
    row, column, plane, _ = decode_literals(geometry, 2 * features)
    bits = np.zeros_like(features)
    for batch, planes in enumerate(sliced):
        own = images // LINE_BITS == batch
        y, x, image = corner[own, :1] + row[own], corner[own, 1:] + column[own], images[own, None] % LINE_BITS
        bits[own] = planes[y, plane[own], x, image // 8] >> (image % 8) & 1
    density = np.bitwise_count(sliced[0]).mean((0, 2, 3))[plane] / 8
    rarest = np.where(bits, density, 1 - density).argsort(1, kind="stable")[
        :, : min(_SEED_LITERALS, like.literals.shape[1])
    ]
    literals = np.take_along_axis(2 * features + 1 - bits, rarest, 1)
    return replace(like.blank(count), literals=literals, boxes=boxes.reshape(count, 4).astype(np.int16)).with_width(
        like.literals.shape[1]
    )


def grow(banks: Banks, sample: Sample, count: int, *seed: object) -> list[Bank]:
    """`banks` with `count` more clauses, shared out as the present ones are.

    Each starts from an image that the model gets wrong. It then takes its weights from the errors on the images
    where it fires, and the literal that best suits those weights, by turns.
    """
    with sample.feed.current():
        young = _young(banks, sample, count, *seed)
    return [bank.joined(new) for bank, new in zip(banks, young, strict=True)]


def _young(banks: Banks, sample: Sample, count: int, *seed: object) -> list[Bank]:
    feed, judge = sample.feed, sample.judge
    errors, importance = sample.errors()
    weighted = (errors - (errors * importance[:, None]).sum(0) / importance.sum()) * importance[:, None]
    images = _draw(np.abs(weighted).sum(1), count, *seed, "images")
    homes = _draw(np.array([len(bank) for bank in banks]), count, *seed, "banks")
    young = [seeds(bank, judge.sliced(k), images[homes == k], *seed, k) for k, bank in enumerate(banks)]
    fired = [judge.outputs(index, bank) for index, bank in enumerate(young)]
    whole = feed.put(np.rint(weighted * (2**20 / (np.abs(weighted).max() + 1e-9))).astype(np.int32))
    for step in range(_STEPS):
        young = [replace(bank, weights=_directions(feed, own, whole)) for bank, own in zip(young, fired, strict=True)]
        young = refine(young, fired, replace(sample, beliefs=sample.beliefs.copy()), False, *seed, step)
    return with_weights(young, all_weights(young) * np.float32(_FIRST_SPREAD / _TRIAL_SPREAD))


def _draw(chances: np.ndarray, count: int, *seed: object) -> Integers:
    bounds = np.cumsum(chances + 1e-9, dtype=np.float64)
    return np.searchsorted(bounds, uniform((count,), *seed) * bounds[-1])


def _directions(feed: Feed, fired: Array, errors: Array) -> Floats:
    parts = errors.reshape(len(fired), LINE_BITS, -1)
    by_batch = np.stack([feed.clause_sums(*pair) for pair in zip(fired, parts, strict=True)])
    sums = feed.get(by_batch).sum(0, dtype=np.float64)
    return (_TRIAL_SPREAD * sums / (np.sqrt(np.square(sums).sum(1, keepdims=True)) + 1)).astype(np.float32)
