"""Puts each channel's pixels together, for views that work an image at a time."""

import numpy as np

from ..arrays import Images, Maps, Planes


def as_maps(images: Images) -> Maps:
    """A contiguous copy, shaped (images, channels, height, width)."""
    return np.array(images.transpose(0, 3, 1, 2), order="C")


def compare_pixels(images: Images, levels: tuple[int, ...]) -> Planes:
    """A plane for each channel and level: pixel ≥ level."""
    maps = as_maps(images)
    count, channels, height, width = maps.shape
    planes = np.empty((count, channels, len(levels), height, width), np.bool_)
    for index, level in enumerate(levels):
        np.greater_equal(maps, level, out=planes[:, :, index])
    return planes.reshape(count, channels * len(levels), height, width)
