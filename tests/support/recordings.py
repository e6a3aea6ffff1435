"""Made-up scenes, and the frames that a shaky camera would take of them."""

import cv2
import numpy as np

from clausewright import Split


def scene(rng, side=96):
    """Texture at several scales, as in a photograph."""
    layers = (
        cv2.resize(rng.normal(size=(cells, cells, 3)), (side, side), interpolation=cv2.INTER_CUBIC)
        for cells in (4, 8, 16, 32)
    )
    return 128 + 22 * sum(layers)


def frame(rng, picture, side=32):
    """A little moved and turned, at another exposure, and with noise."""
    whole = len(picture)
    motion = cv2.getRotationMatrix2D((whole / 2, whole / 2), rng.uniform(-2, 2), rng.uniform(1.1, 1.13))
    motion[:, 2] += rng.uniform(-0.03, 0.03, 2) * whole
    moved = cv2.resize(cv2.warpAffine(picture, motion, (whole, whole)), (side, side), interpolation=cv2.INTER_AREA)
    return (moved * rng.uniform(0.7, 1.2) + rng.normal(0, 3, moved.shape)).clip(0, 255).astype(np.uint8)


def clips(count, frames, classes=2, seed=0):
    """A split in a random order whose labels say nothing about its scenes, and each image's clip."""
    rng = np.random.default_rng(seed)
    images = np.array([frame(rng, picture) for picture in [scene(rng) for _ in range(count)] for _ in range(frames)])
    order = rng.permutation(len(images))
    return Split.from_arrays(images[order], order // frames % classes), order // frames
