"""The handwritten digits that come with scikit-learn."""

import numpy as np

from .dataset import Dataset, Split

_DARKEST = 16
_TEST_FRACTION = 0.2


def load_digits() -> Dataset:
    """1,797 grey 8×8 images, scaled to 0–255. The test split is always the same fifth of each class."""
    from sklearn import datasets  # slow to import, and only this needs it

    digits = datasets.load_digits()
    images = np.rint(digits.images * (255 / _DARKEST))
    return Dataset(*Split.from_arrays(images, digits.target).hold_out(_TEST_FRACTION, seed=0))
