"""OpenCV's Canny on many maps in one call.

A call for each map would spend much of its time holding the GIL. So maps stand side by side in a strip, with
a spare column on either side of each that holds what OpenCV would assume past that map's border.
"""

import cv2
import numpy as np

from ..arrays import Maps, Planes
from ..parallel import batches

_STRIP_PIXELS = 1 << 17  # so that a strip and its gradients stay in the cache


def canny_edges(maps: Maps, low: int, high: int, *, euclidean: bool) -> Planes:
    height, width = maps.shape[2:]
    flat = maps.reshape(-1, height, width)
    edges = np.empty(flat.shape, np.bool_)
    for batch in batches(len(flat), max(1, _STRIP_PIXELS // (height * (width + 2)))):
        edges[batch] = _strip_edges(flat[batch], low, high, euclidean)
    return edges.reshape(maps.shape)


def _strip_edges(maps: Maps, low: int, high: int, euclidean: bool) -> Planes:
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
