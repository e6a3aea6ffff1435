"""The built-in streaming views."""

from ..errors import require
from .operations import Compare, Stencil
from .view import StreamingView

THERMOMETER_LEVELS = (29, 57, 85, 114, 142, 170, 199, 227)


def threshold(level: int = 128) -> StreamingView:
    """One plane a channel: pixel ≥ `level`."""
    require(1 <= level <= 255, f"threshold level {level} gives the same bit for every pixel; use 1 to 255")
    return StreamingView("threshold", (Compare((level,)),))


def thermometer(levels: tuple[int, ...] = THERMOMETER_LEVELS) -> StreamingView:
    """One plane for each channel and level: pixel ≥ level."""
    return StreamingView("thermometer", (Compare(tuple(levels)),))


def adaptive_mean(block: int = 11, offset: int = 2) -> StreamingView:
    """One plane a channel: pixel > the rounded mean of the block around it − `offset`."""
    area = block * block
    # pixel > round(sum / area) − offset  ⇔  area · pixel − sum > area · (1/2 − offset), and area is odd.
    excess = Stencil((-1,) * block, (1,) * block, centre=area)
    return StreamingView("adaptive-mean", (excess, Compare((area // 2 + 1 - area * offset,))))
