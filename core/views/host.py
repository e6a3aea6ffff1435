"""The built-in host views and their options.

Each imports its code when it first runs, so that a model can be loaded and checked without OpenCV or Numba.
"""

from collections.abc import Callable, Mapping
from math import prod
from typing import Annotated, Any, Literal

import numpy as np

from ..arrays import Images, Maps, Planes, describe_shape
from ..errors import require
from ..limits import MAX_VIEW_BITS
from .options import between, checked_options


# MERGED maps: Puts each channel's pixels together, for views that work an image at a time.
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


_Strength = Annotated[int, between(0, 2040)]  # the most that a Sobel gradient of bytes can measure
_Size = Annotated[int, between(1, MAX_VIEW_BITS)]


def canny(images: Images, *, low: _Strength = 100, high: _Strength = 200, norm: Literal["l1", "l2"] = "l1") -> Planes:
    """One plane a channel: Canny's edges after a 3×3 Gaussian blur."""
    from .edges import canny_edges

    return canny_edges(as_maps(images), low, high, euclidean=norm == "l2")


def otsu(images: Images) -> Planes:
    """One plane a channel: pixel > Otsu's threshold for that image and channel."""
    from .histograms import otsu_thresholds

    maps = as_maps(images)
    return maps > otsu_thresholds(maps)[..., None, None]


def adaptive_thermometer(images: Images) -> Planes:
    """Eight planes a channel: pixel ≥ each of the levels found for that image and channel."""
    from .histograms import adaptive_levels

    maps = as_maps(images)
    planes = maps[:, :, None] >= adaptive_levels(maps)[..., None, None]
    return planes.reshape(len(maps), -1, *maps.shape[2:])


def hog(
    images: Images,
    *,
    cell: Annotated[int, between(1, 64)] = 4,
    block_cells: Annotated[int, between(1, 8)] = 3,
    bins: Annotated[int, between(2, 64)] = 18,
    level: Annotated[float, between(0.001, 1.0)] = 0.1,
) -> Planes:
    """One bit for each block, cell and direction: the histogram of oriented gradients ≥ `level`."""
    from .histograms import hog_bits

    return hog_bits(as_maps(images), cell, block_cells, bins, level)


def reshaped_bits(images: Images, *, shape: tuple[_Size, _Size, _Size] | None = None) -> Planes:
    """Pixel ≠ 0, with an image's values read in order as a height, a width and planes of `shape`."""
    given, wanted = images.shape[1:], shape or images.shape[1:]
    require(
        prod(wanted) == prod(given),
        f"view 'reshaped-bits' cannot make {describe_shape(wanted)} of {describe_shape(given)}; keep the size",
    )
    return as_maps(images.reshape(-1, *wanted)) != 0


HOST_VIEWS: dict[str, Callable[..., Planes]] = {
    "canny": canny,
    "otsu": otsu,
    "adaptive-thermometer": adaptive_thermometer,
    "hog": hog,
    "reshaped-bits": reshaped_bits,
}


def check_built_in(name: str, options: Mapping[str, Any]) -> None:
    """Checks the options of a built-in host view, without running it."""
    complete = checked_options(name, HOST_VIEWS[name], options)
    if name == "canny":
        low, high = complete["low"], complete["high"]
        require(low <= high, f"view 'canny' cannot take low = {low} above high = {high}; swap them")
