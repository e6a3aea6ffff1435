"""The built-in streaming views that are fitted to the training images.

Each function declares one view's operations for images of a given shape.
"""

from collections.abc import Callable

from ..arrays import Shape
from .operations import BlockSum, Clip, Fork, Minimum, Mix, Operations, Quantiles, Scale, Stencil

_SLOPE = (-1, 0, 1)
_PAIR = (0, 1, 1)
_COMPASS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))


def edges(shape: Shape) -> Operations:
    """At half the size: how strong the edges are in each of eight directions, with the colour and the brightness."""
    height, width, channels = shape
    halve = BlockSum(min(2, height, width))
    strengths = (*_luma(channels), *_directions(), halve, Stencil(_PAIR, _PAIR), Quantiles((0.51, 0.68, 0.84)))
    colours = [
        (_mix(channels, opponent), halve, Quantiles(_even_shares(3)))
        for opponent in ((1, 0, -1), (-1, 2, -1))
        if channels >= 3
    ]
    brightness = (*_luma(channels), halve, Quantiles(_even_shares(2)))
    return (Fork((strengths, *colours, brightness)),)


def _mix(channels: int, weights: tuple[int, ...]) -> Mix:
    """Of the first channels, which leaves out any alpha."""
    return Mix((weights + (0,) * (channels - len(weights)),))


def _luma(channels: int) -> Operations:
    return (_mix(channels, (1, 2, 1)), Scale(2)) if channels >= 3 else (_mix(channels, (1,)),)


def _directions() -> Operations:
    """A gradient goes to the two directions that it lies between, with no division or arctangent."""
    gradient = Fork(((Stencil((1,), _SLOPE),), (Stencil(_SLOPE, (1,)),)))
    return gradient, Mix(_COMPASS), Clip(low=0), Minimum(tuple(((k - 1) % 8, (k + 1) % 8) for k in range(8)))


def _even_shares(levels: int) -> tuple[float, ...]:
    return tuple((level + 1) / (levels + 1) for level in range(levels))


FITTED_VIEWS: dict[str, Callable[..., Operations]] = {"edges": edges}
