"""Real images that need no download: crops of the lossless photographs that come with scikit-image."""

from functools import cache

import numpy as np
from skimage import data


@cache
def _photographs():
    return data.astronaut(), data.coffee(), data.chelsea()


def photo_crops(count, shape):
    """Always the same crops, at every first, second or third pixel."""
    height, width, channels = shape
    crops = []
    for index in range(count):
        step = 1 + index // 3 % 3
        photograph = _photographs()[index % 3][::step, ::step]
        y = (index + 1) * 97 % (photograph.shape[0] - height + 1)
        x = (index + 1) * 61 % (photograph.shape[1] - width + 1)
        crops.append(photograph[y : y + height, x : x + width, np.arange(channels) % 3])
    return np.ascontiguousarray(crops)
