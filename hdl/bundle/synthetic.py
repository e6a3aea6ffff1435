"""Seeded images that turn many of a model's clauses on and off. Integer arithmetic makes them the same anywhere."""

import numpy as np

from clausewright import Composite
from clausewright.arrays import Images, Integers, Shape
from clausewright.capture import Readings
from clausewright.stimulus import firings

_CANDIDATES = 512
_CANDIDATE_PIXELS = 1 << 20  # fewer candidates, where they are large


def synthetic_images(model: Composite, count: int) -> Images:
    """From many candidates, each in turn the one that shows most clauses in a state not yet seen."""
    rng, shape = np.random.default_rng(0), model.image_shape
    tried = max(count, min(_CANDIDATES, _CANDIDATE_PIXELS // (shape[0] * shape[1])))
    candidates = np.stack([_texture(rng, shape) for _ in range(tried)])
    if isinstance(model.capture, Readings):  # a byte counts levels, and a feature has few
        rows, counts = candidates.reshape(tried, -1), [len(levels) + 1 for levels in model.capture.levels]
        rows[:] = rng.integers(np.pad(counts, (0, rows.shape[1] - len(counts)), constant_values=1), size=rows.shape)
    fired = np.hstack(list(firings(model, candidates)))
    unseen, chosen = np.vstack([fired, ~fired]), list[int]()
    while len(chosen) < count and len(unseen):
        gains = unseen.sum(0)
        if not gains.any():
            break
        chosen.append(int(gains.argmax()))
        unseen = unseen[~unseen[:, chosen[-1]]]
    return candidates[[*chosen, *np.setdiff1d(np.arange(tried), chosen)][:count]]


def _texture(rng: np.random.Generator, shape: Shape) -> Images:
    """Blobs of some size, brightness, contrast and colour. At the highest contrasts they are like strokes of ink."""
    grain = 1 + int(rng.integers(1 + max(shape[:2]) // 4))
    field = _blobs(rng, (*shape[:2], 1), grain) + _blobs(rng, shape, grain) * rng.integers(3) // 2
    field += _blobs(rng, shape, 1) * rng.integers(3) // 16
    field -= np.sort(field, axis=None)[rng.integers(field.size // 8, field.size - field.size // 8)]
    tint = rng.integers(-64, 65, shape[2]) * rng.integers(2)
    return np.clip(rng.integers(32, 224) + tint + (field << rng.integers(7)) // 4, 0, 255).astype(np.uint8)


def _blobs(rng: np.random.Generator, shape: Shape, grain: int) -> Integers:
    """Noise at every `grain`-th pixel, and straight lines between."""
    field = rng.integers(-128, 128, (shape[0] // grain + 3, shape[1] // grain + 3, shape[2]))
    for size in shape[:2]:
        knot, past = np.divmod(np.arange(size) + rng.integers(grain), grain)
        share = past[:, None, None]
        field = ((field[knot] * (grain - share) + field[knot + 1] * share) // grain).swapaxes(0, 1)
    return field
