"""Puts each channel's pixels together, as every view wants them."""

import numpy as np

from ..arrays import Images, Maps


def as_maps(images: Images) -> Maps:
    """A contiguous copy, shaped (images, channels, height, width)."""
    return np.array(images.transpose(0, 3, 1, 2), order="C")
