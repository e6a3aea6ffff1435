"""Names for the arrays that pass between the parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int, int]
"""Height, width and channels (or planes)."""

Images = NDArray[np.uint8]
"""Pixels, shaped (images, height, width, channels)."""

Maps = NDArray[Any]
"""Integers or bits on their way through a view, shaped (images, channels, height, width)."""

Planes = NDArray[np.bool_]
"""What a view gives, shaped (images, planes, height, width)."""

Bits = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]
Floats = NDArray[np.float32]
Integers = NDArray[np.signedinteger[Any]]


def describe_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
