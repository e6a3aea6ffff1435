"""Images as data addresses, each stored once and within a budget."""

import base64
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clausewright import Composite, Readings
from clausewright.arrays import Bytes

from .sight import is_bgr

_MAX_SIDE = 96
_BUDGET = 2_500_000  # bytes of pixels


class Album:
    def __init__(self, model: Composite) -> None:
        self.pictures: list[str] = []
        self._places: dict[Hashable, int] = {}
        self._bgr = is_bgr(model)
        # A reading's byte is a small count, which would look black.
        self._gain = 255 // max(1, *map(len, model.capture.levels)) if isinstance(model.capture, Readings) else 1
        self.capacity = _BUDGET // self._displayed(np.zeros(model.image_shape, np.uint8)).size

    def has_room_for(self, key: Hashable) -> bool:
        return key in self._places or len(self.pictures) < self.capacity

    def add(self, key: Hashable, image: Bytes) -> int:
        if key not in self._places:
            self._places[key] = len(self.pictures)
            self.pictures.append(png(self._displayed(image)))
        return self._places[key]

    def thumbnail(self, image: Bytes) -> str:
        """Outside the album's budget. It is a JPEG where that is the shorter, as no patch is cut from it."""
        import cv2

        pixels = self._displayed(image)
        options = cv2.IMWRITE_JPEG_QUALITY, 85, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
        return min(png(pixels), _address("jpeg", cv2.imencode(".jpg", pixels, options)[1]), key=len)

    def _displayed(self, image: Bytes) -> Bytes:
        colours = image[..., :1] if image.shape[2] < 3 else image[..., :3] if self._bgr else image[..., 2::-1]
        return shrunk(colours * np.uint8(self._gain), _MAX_SIDE)


def shrunk(image: NDArray[Any], side: int) -> NDArray[Any]:
    import cv2

    height, width = image.shape[:2]
    scale = min(1, side / max(height, width))
    return cv2.resize(
        image, (max(1, round(width * scale)), max(1, round(height * scale))), interpolation=cv2.INTER_AREA
    )


def png(image: Bytes) -> str:
    """Of grey, or of blue, green, red and perhaps alpha."""
    import cv2

    return _address("png", cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1])


def _address(kind: str, encoded: NDArray[Any]) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded.tobytes()).decode()}"
