"""The built-in streaming views that need no fitting. Each function declares one view's operations."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from msgspec import Meta

from ..errors import require
from .operations import MAX_LEVELS, MAX_TAPS, Compare, Operations, Stencil
from .options import between

THERMOMETER_LEVELS = (29, 57, 85, 114, 142, 170, 199, 227)

_GAUSSIAN_SCALE = 1024  # holds OpenCV's kernels of up to nine taps exactly

_Level = Annotated[int, between(1, 255)]
_Levels = Annotated[
    tuple[_Level, ...],
    Meta(min_length=1, max_length=MAX_LEVELS, description="a list of whole numbers from 1 to 255"),
]
_Block = Annotated[int, Meta(ge=3, le=MAX_TAPS, description=f"an odd number from 3 to {MAX_TAPS}")]
_Offset = Annotated[int, between(-254, 255)]


def threshold(*, level: _Level = 128) -> Operations:
    """One plane a channel: pixel ≥ `level`."""
    return (Compare((level,)),)


def thermometer(*, levels: _Levels = THERMOMETER_LEVELS) -> Operations:
    """One plane for each channel and level: pixel ≥ level."""
    return (Compare(levels),)


def adaptive_mean(*, block: _Block = 11, offset: _Offset = 2) -> Operations:
    """One plane a channel: pixel > the rounded mean of the block around it − `offset`."""
    _check_centred(block)
    return _above_local_mean((1,) * block, offset)


def adaptive_gaussian(*, block: _Block = 11, offset: _Offset = 2) -> Operations:
    """As `adaptive_mean`, with OpenCV's Gaussian weights rounded to integers."""
    import cv2  # slow to import, and a saved view holds the taps

    _check_centred(block)
    taps = np.rint(cv2.getGaussianKernel(block, 0).ravel() * _GAUSSIAN_SCALE).astype(np.int64)
    return _above_local_mean(tuple((taps // np.gcd.reduce(taps)).tolist()), offset)


def _check_centred(block: int) -> None:
    require(block % 2, f"a block of {block} has no centre pixel; use an odd number from 3 to {MAX_TAPS}")


def _above_local_mean(taps: tuple[int, ...], offset: int) -> Operations:
    total = sum(taps) ** 2
    # With halves rounded up, pixel > round(sum / total) − offset ⇔ total·pixel − sum > total·(1/2 − offset).
    excess = Stencil(tuple(-tap for tap in taps), taps, centre=total)
    return excess, Compare((total // 2 + 1 - total * offset,))


STREAMING_VIEWS: dict[str, Callable[..., Operations]] = {
    "threshold": threshold,
    "thermometer": thermometer,
    "adaptive-mean": adaptive_mean,
    "adaptive-gaussian": adaptive_gaussian,
}
