"""The convolutional Tsetlin machine paper's synthetic task."""

import numpy as np

from .dataset import Dataset, Split

# For each class, its two 2×2 patterns: a horizontal line, or a diagonal.
_PATTERNS = np.array([[[[1, 1], [0, 0]], [[0, 0], [1, 1]]], [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]], np.uint8)
_SIDE, _TRAIN, _TEST, _NOISE = 4, 2500, 10_000, 0.4


def make_noisy_xor(seed: int = 0) -> Dataset:
    """Random 4×4 bits, whose upper right 2×2 patch gives the class. 40% of the training labels are wrong."""
    rng = np.random.default_rng(seed)

    def split(count: int, noise: float) -> Split:
        images, labels = (
            rng.integers(2, size=(count, _SIDE, _SIDE), dtype=np.uint8),
            rng.integers(2, size=count),
        )
        images[:, :2, -2:] = _PATTERNS[labels, rng.integers(2, size=count)]
        flipped = rng.permutation(count) < round(noise * count)
        return Split(images, labels ^ flipped, ("line", "diagonal"))

    return Dataset(split(_TRAIN, _NOISE), split(_TEST, 0))
