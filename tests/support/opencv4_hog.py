"""OpenCV 4's HOG bits on bundled photographs. OpenCV 5 has no HOG, so they are kept in a file.

To make the file again, from the `tests` folder:

    uv run --no-project --with 'opencv-python-headless<5' --with scikit-image python -m support.opencv4_hog
"""

from pathlib import Path

import cv2
import numpy as np

from support.photographs import photo_crops

ANSWERS = Path(__file__).with_suffix(".npz")

# name: (images, their shape, our options, OpenCV's block as (width, height))
CASES = {
    "paper": (36, (32, 32, 3), {}, (12, 12)),
    "grey": (6, (28, 28, 1), {}, (12, 12)),
    "left-over-pixels": (4, (23, 40, 3), {}, (12, 12)),
    "odd-width": (4, (20, 31, 1), {}, (12, 12)),
    "smaller-than-a-block": (6, (8, 8, 1), {}, (8, 8)),
    "lower-than-a-block": (6, (9, 24, 3), {}, (12, 8)),
    "options": (6, (30, 24, 3), {"cell": 6, "block_cells": 2, "bins": 9, "level": 0.2}, (12, 12)),
    "many-blocks": (1, (100, 104, 3), {"bins": 4}, (12, 12)),
}


def opencv_bits(image, block, cell=4, bins=18, level=0.1, block_cells=None):
    window = tuple(side // cell * cell for side in image.shape[1::-1])
    descriptor = cv2.HOGDescriptor(window, block, (cell, cell), (cell, cell), bins, 1, -1, 0, 0.2, True, 64, True)
    return descriptor.compute(image) >= level


if __name__ == "__main__":
    answers = {
        name: np.array([opencv_bits(image, block, **options) for image in photo_crops(count, shape)])
        for name, (count, shape, options, block) in CASES.items()
    }
    np.savez_compressed(ANSWERS, **answers)
