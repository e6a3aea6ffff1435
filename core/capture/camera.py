"""A camera's frame becomes an image: crop, unpack, sum each block, and weigh the sums into colours."""

import re
from functools import cache, cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bytes, Images, Integers, Shape, describe_shape
from ..errors import ClausewrightError, require
from ..images import check_image_shape
from ..limits import MAX_FRAME_BLOCK, MAX_FRAME_SIDE
from ..parallel import batches
from .pixel_formats import LUMA, PIXEL_FORMATS, Field, PixelFormat

Colours = Literal["rgb", "bgr", "grey"]

_WEIGHT_BITS = 10  # of the largest weight. Saved models depend on it
_BATCH_PIXELS = 1 << 19


class Colouring(NamedTuple):
    """Channel c is (`offsets[c]` + Σ `weights[c][k]` · the block's sum of `fields[k]`) ≫ `shift`, held to 0–255."""

    fields: tuple[Field, ...]
    weights: tuple[tuple[int, ...], ...]
    offsets: tuple[int, ...]
    shift: int


class Camera(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind", tag="camera", dict=True):
    """Each pixel of the image is the mean colour of a square block of the frame."""

    format: str
    """One of `PIXEL_FORMATS`."""
    frame_height: int
    frame_width: int
    top: int
    left: int
    block: int
    height: int
    width: int
    """The image's, so the crop is `block` times as high and as wide."""
    colours: Colours = "rgb"

    def __post_init__(self) -> None:
        paired, frame = _pixel_format(self.format).paired, f"{self.frame_width}x{self.frame_height}"
        check_image_shape(self.image_shape)
        require(
            1 <= min(self.frame_height, self.frame_width) <= max(self.frame_height, self.frame_width) <= MAX_FRAME_SIDE,
            f"a frame of {frame} is outside the limits of 1 to {MAX_FRAME_SIDE:,} pixels a side",
        )
        require(not (paired and self.frame_width % 2), f"{self.format} comes in pairs of pixels; use an even width")
        require(
            1 <= self.block <= MAX_FRAME_BLOCK,
            f"the frame would shrink {self.block} times; use a crop and a size that make it 1 to {MAX_FRAME_BLOCK}",
        )
        require(
            min(self.top, self.left) >= 0
            and self.rows.stop <= self.frame_height
            and self.columns.stop <= self.frame_width,
            f"a crop of {self.width * self.block}x{self.height * self.block} at {self.left},{self.top} "
            f"is outside the {frame} frame",
        )

    @staticmethod
    def of(
        camera: str,
        size: tuple[int, int] = (32, 32),
        colours: Colours | None = None,
        crop: tuple[int, int, int, int] | None = None,
    ) -> "Camera":
        """From text such as "320x240:rgb565be", for images of `size` (height, width).

        It takes the largest blocks that fit in the middle of `crop` (left, top, width, height), or of the frame.
        """
        parts = re.fullmatch(r"\s*(\d{1,9})\s*[x×]\s*(\d{1,9})\s*[:, ]\s*(\S+)\s*", camera.lower())
        if parts is None:
            raise ClausewrightError(f"the camera is {camera!r}; give WIDTHxHEIGHT:FORMAT, such as 320x240:rgb565be")
        frame_width, frame_height, name = int(parts[1]), int(parts[2]), parts[3].replace("gray", "grey")
        left, top, width, height = crop or (0, 0, frame_width, frame_height)
        check_image_shape((*size, 1))
        require(
            min(left, top) >= 0 and left + width <= frame_width and top + height <= frame_height,
            f"a crop of {width}x{height} at {left},{top} is outside the {frame_width}x{frame_height} frame",
        )
        block = min(height // size[0], width // size[1])
        require(
            block >= 1, f"{width}x{height} pixels are fewer than the image's {size[1]}x{size[0]}; use a larger crop"
        )
        corner = top + (height - block * size[0]) // 2, left + (width - block * size[1]) // 2
        colours = colours or ("grey" if name == "grey" else "rgb")
        return Camera(name, frame_height, frame_width, *corner, block, *size, colours)

    @property
    def pixel_format(self) -> PixelFormat:
        return PIXEL_FORMATS[self.format]

    @property
    def input_shape(self) -> Shape:
        """A frame's height and width, and the bytes of a pixel."""
        return self.frame_height, self.frame_width, self.pixel_format.pixel_bytes

    @property
    def image_shape(self) -> Shape:
        return self.height, self.width, 1 if self.colours == "grey" else 3

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.height * self.block)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.left + self.width * self.block)

    def describe(self) -> str:
        return (
            f"{self.frame_width}x{self.frame_height} {self.format} frames, of which "
            f"{self.width * self.block}x{self.height * self.block} pixels at {self.left},{self.top} "
            f"are averaged in blocks of {self.block}"
        )

    @cached_property
    def colouring(self) -> Colouring:
        """One matrix both averages and converts, so nothing divides. Fields that no channel needs are left out."""
        fields, rgb, area = self.pixel_format.fields, np.array(self.pixel_format.to_rgb), self.block**2
        exact = {"rgb": rgb, "bgr": rgb[::-1], "grey": np.array([LUMA]) @ rgb}[self.colours] / area
        shift = 0
        while abs(exact).max() * 2**shift < 2 ** (_WEIGHT_BITS - 1):
            shift += 1
        weights = np.array([[round(weight * 2**shift) for weight in row] for row in exact])
        while shift and not (weights & 1).any():
            weights, shift = weights >> 1, shift - 1
        offsets = 2**shift // 2 - area * weights @ [field.zero for field in fields]
        used = np.flatnonzero(weights.any(0)).tolist()
        rows = tuple(map(tuple, weights[:, used].tolist()))
        return Colouring(tuple(fields[index] for index in used), rows, tuple(offsets.tolist()), shift)

    def as_input(self, array: ArrayLike) -> Bytes | None:
        """Frames as the camera sends them, (frames, *`input_shape`); None if `array` is not of frames.

        It takes bytes, in rows or end to end, and 16-bit words for a format that has them.
        """
        frames, (height, width, size) = np.asarray(array), self.input_shape
        if frames.dtype == np.uint8 and frames.shape[1:] in (
            self.input_shape,
            (height, width * size),
            (height * width * size,),
        ):
            return frames.reshape(-1, *self.input_shape)
        if size == 2 and frames.dtype.kind == "u" and frames.itemsize == 2 and frames.shape[1:] == (height, width):
            words = frames.astype(">u2" if self.pixel_format.byte_order == "big" else "<u2", order="C")
            return words.view(np.uint8).reshape(-1, *self.input_shape)
        return None

    def images(self, frames: ArrayLike) -> Images:
        raw = self.as_input(frames)
        if raw is None:
            raise ClausewrightError(
                f"the frames are shaped {np.shape(frames)}, but the camera's are bytes of "
                f"{describe_shape(self.input_shape)}; give an array of such frames, even for one"
            )
        images = np.empty((len(raw), *self.image_shape), np.uint8)
        for batch in batches(len(raw), max(1, _BATCH_PIXELS // (self.frame_height * self.frame_width))):
            images[batch] = self._convert(raw[batch])
        return images

    def input_for(self, images: Images) -> Bytes:
        """Frames that show `images`, with grain and a noisy border. They give nearly those images back."""
        from .staging import staged_frames

        return staged_frames(self, images)

    def _convert(self, frames: Bytes) -> Images:
        """Adds up each block's rows first, in 16 bits, so that all else works on a `block`th of the values."""
        (fields, weights, offsets, shift), (size, _, _, order) = self.colouring, self.pixel_format
        left, right = self.left & ~1, self.columns.stop + 1 & ~1  # whole pairs of pixels
        units: Integers = np.ascontiguousarray(frames[:, self.rows, left:right])
        if size == 2:  # no other format has a field that spans two bytes
            units = units.view("<u2")
            if order == "big":
                units = units << 8 | units >> 8
        units = units.reshape(len(frames), self.height, self.block, *units.shape[2:])
        own = np.add.outer(np.arange(self.block), np.arange(self.left - left, self.columns.stop - left, self.block))
        columns = {"own": own, "even": own & ~1, "odd": own | 1}

        @cache
        def row_sums(low_bit: int, mask: int) -> Integers:
            return (units >> low_bit & mask if mask < 255 or size == 2 else units).sum(2, dtype=np.uint16)

        sums = np.empty((len(frames), self.height, self.width, len(fields)), np.int64)
        for index, field in enumerate(fields):
            unit, low_bit = divmod(field.shift, 8 * units.itemsize)
            sums[..., index] = row_sums(low_bit, field.mask)[..., unit].take(columns[field.of], 2).sum(2)
        return (sums @ np.transpose(weights) + offsets >> shift).clip(0, 255).astype(np.uint8)


def _pixel_format(name: str) -> PixelFormat:
    require(
        name != "rgb565",
        "rgb565 does not say which byte comes first; use rgb565be for the high one, as sensors send it, "
        "or rgb565le for the low one, as V4L2 does",
    )
    require(name in PIXEL_FORMATS, f"there is no pixel format called {name!r}; use one of {', '.join(PIXEL_FORMATS)}")
    return PIXEL_FORMATS[name]
