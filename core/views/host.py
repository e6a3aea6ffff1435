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
from ..parallel import batches
from .options import between, checked_options

_STRIP_PIXELS = 1 << 17  # so that a strip and its gradients stay in the cache

_Strength = Annotated[int, between(0, 2040)]  # the most that a Sobel gradient of bytes can measure
_Size = Annotated[int, between(1, MAX_VIEW_BITS)]


def canny(images: Images, *, low: _Strength = 100, high: _Strength = 200, norm: Literal["l1", "l2"] = "l1") -> Planes:
    """One plane a channel: Canny's edges after a 3×3 Gaussian blur."""
    maps = as_maps(images)
    height, width = maps.shape[2:]
    flat = maps.reshape(-1, height, width)
    edges = np.empty(flat.shape, np.bool_)
    for batch in batches(len(flat), max(1, _STRIP_PIXELS // (height * (width + 2)))):
        edges[batch] = _strip_edges(flat[batch], low, high, norm == "l2")
    return edges.reshape(maps.shape)


def _strip_edges(maps: Maps, low: int, high: int, euclidean: bool) -> Planes:
    """Runs OpenCV's Canny on many maps in one call, since a call for each would mostly hold the GIL.

    The maps stand side by side in a strip. A spare column on either side of each holds what OpenCV would assume past
    that map's border.
    """
    import cv2

    count, height, width = maps.shape

    def tiles(strip: Maps) -> Maps:
        return strip.reshape(height, count, width + 2).swapaxes(0, 1)

    def fill_borders(strip: Maps, inset: int) -> None:
        tiles(strip)[..., 0] = tiles(strip)[..., 1 + inset]
        tiles(strip)[..., -1] = tiles(strip)[..., -2 - inset]

    strip = np.empty((height, count * (width + 2)), np.uint8)
    tiles(strip)[..., 1:-1] = maps
    fill_borders(strip, inset=min(1, width - 1))  # the blur mirrors the image about its border pixel
    blurred = cv2.GaussianBlur(strip, (3, 3), 0)
    fill_borders(blurred, inset=0)  # Canny's gradients repeat the border pixel
    dx, dy = cv2.spatialGradient(blurred, borderType=cv2.BORDER_REPLICATE)
    for gradient in (dx, dy):  # with no gradient between maps, no edge is followed from one to the next
        tiles(gradient)[..., 0] = tiles(gradient)[..., -1] = 0
    return tiles(cv2.Canny(dx, dy, low, high, L2gradient=euclidean) != 0)[..., 1:-1]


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


def as_maps(images: Images) -> Maps:
    """A contiguous copy, shaped (images, channels, height, width)."""
    return np.array(images.transpose(0, 3, 1, 2), order="C")
