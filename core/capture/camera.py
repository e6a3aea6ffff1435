"""Cameras and their pixel formats.

A frame becomes an image in four steps: crop it, unpack its pixels, sum each block, and weigh the sums into colours.
A pixel format is plain data, which every back end interprets.
"""

import math
import re
from fractions import Fraction
from functools import cache, cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import ArrayLike

from ..arrays import Bytes, Images, Integers, Shape, check_image_shape, describe_shape
from ..errors import ClausewrightError, require
from ..limits import MAX_FRAME_BLOCK, MAX_FRAME_SIDE
from ..parallel import batches

Colours = Literal["rgb", "bgr", "grey"]
Crop = tuple[int, int, int, int]
"""Left, top, width and height."""
Resize = Literal["crop", "stretch", "pad"]
Row = tuple[Fraction, ...]

_WEIGHT_BITS = 10  # of the largest weight. Saved models depend on it
_BATCH_PIXELS = 1 << 19
_GRAIN = 8  # levels either way, so that a wrong pixel in a block's sum shows
_MOST_DISTORTION = 0.12  # lets 3:2 photographs stand for 4:3 frames, but not square or 16:9 ones


class BitField(NamedTuple):
    """Some bits of a pixel's word."""

    shift: int
    bits: int
    of: Literal["own", "even", "odd"] = "own"
    """In YUV 4:2:2 the pixels of a pair share their colour: one half is in the even pixel, and one in the odd."""
    zero: int = 0
    """The value that adds nothing to a colour."""

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1


class PixelFormat(NamedTuple):
    pixel_bytes: int
    fields: tuple[BitField, ...]
    to_rgb: tuple[Row, Row, Row]
    """Red, green and blue from 0 to 255: a weight for each field, less its `zero`."""
    byte_order: Literal["little", "big"] = "little"
    """How a pixel's bytes make its word."""

    @property
    def paired(self) -> bool:
        return any(field.of != "own" for field in self.fields)


LUMA: Row = (Fraction(299, 1000), Fraction(587, 1000), Fraction(114, 1000))  # ITU-R BT.601
_ONE, _NONE = Fraction(1), Fraction(0)


def _rgb(pixel_bytes: int, red: BitField, green: BitField, blue: BitField) -> PixelFormat:
    r, g, b = (Fraction(255, field.mask) for field in (red, green, blue))
    return PixelFormat(pixel_bytes, (red, green, blue), ((r, _NONE, _NONE), (_NONE, g, _NONE), (_NONE, _NONE, b)))


def _yuv(luma_shift: int, *, full: bool) -> PixelFormat:
    """BT.601. Unless the range is `full`, Y runs from 16 to 235, and U and V from 16 to 240."""
    y, chroma = (_ONE, _ONE) if full else (Fraction(255, 219), Fraction(255, 224))
    red, green, blue = LUMA
    u, v = 2 * (1 - blue) * chroma, 2 * (1 - red) * chroma
    fields = (
        BitField(luma_shift, 8, zero=0 if full else 16),
        BitField(8 - luma_shift, 8, "even", zero=128),
        BitField(8 - luma_shift, 8, "odd", zero=128),
    )
    return PixelFormat(2, fields, ((y, _NONE, v), (y, -u * blue / green, -v * red / green), (y, u, _NONE)))


_RGB565 = _rgb(2, BitField(11, 5), BitField(5, 6), BitField(0, 5))

PIXEL_FORMATS = {
    "rgb565be": _RGB565._replace(byte_order="big"),
    "rgb565le": _RGB565,
    "yuyv": _yuv(0, full=False),
    "uyvy": _yuv(8, full=False),
    "yuyv-full": _yuv(0, full=True),
    "uyvy-full": _yuv(8, full=True),
    "rgb888": _rgb(3, BitField(0, 8), BitField(8, 8), BitField(16, 8)),
    "bgr888": _rgb(3, BitField(16, 8), BitField(8, 8), BitField(0, 8)),
    "grey": PixelFormat(1, (BitField(0, 8),), ((_ONE,), (_ONE,), (_ONE,))),
}


class ColourMatrix(NamedTuple):
    """Channel c is (`offsets[c]` + Σ `weights[c][k]` · the block's sum of `fields[k]`) ≫ `shift`, held to 0–255."""

    fields: tuple[BitField, ...]
    weights: tuple[tuple[int, ...], ...]
    offsets: tuple[int, ...]
    shift: int


class Axis(NamedTuple):
    """`size` blocks, spread evenly over `span` rows or columns. At most one of those is skipped between two blocks."""

    start: int
    span: int
    size: int

    @property
    def stop(self) -> int:
        return self.start + self.span

    @property
    def block(self) -> int:
        return self.span // self.size

    @property
    def gaps(self) -> tuple[int, int, int]:
        """As in Bresenham's line, (i · rise + error) // run pixels are skipped before block i: rise, error and run.

        This puts each block nearest the middle of its share of the span. Saved models depend on it.
        """
        spare = self.span % self.size
        common = math.gcd(spare, self.size)
        return spare // common, (spare + self.size) // 2 // common, self.size // common

    @property
    def is_spread(self) -> bool:
        return self.span % self.size != 0

    @property
    def pixels(self) -> Integers:
        """The places in the frame of each block's pixels: (size, block)."""
        (rise, error, run), blocks = self.gaps, np.arange(self.size)
        return np.add.outer(self.start + blocks * self.block + (blocks * rise + error) // run, np.arange(self.block))


class Camera(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind", tag="camera", dict=True):
    """The capture of a camera. Each pixel of the image is the mean colour of a block of the frame.

    Make one with `Camera.of`, or give a model one with `with_camera`.
    """

    format: str
    """One of `PIXEL_FORMATS`."""
    frame_height: int
    frame_width: int
    top: int
    left: int
    block: int
    """A block's rows."""
    height: int
    width: int
    """The image's."""
    colours: Colours = "rgb"
    # What is unset is not stored, so models from before these two keep their fingerprints.
    crop_height: int | UnsetType = UNSET
    crop_width: int | UnsetType = UNSET
    """Unset, the crop is `block` times as high and as wide as the image."""

    def __post_init__(self) -> None:
        paired, frame = _pixel_format(self.format).paired, f"{self.frame_width}x{self.frame_height}"
        check_image_shape(self.image_shape)
        require(
            1 <= min(self.frame_height, self.frame_width) <= max(self.frame_height, self.frame_width) <= MAX_FRAME_SIDE,
            f"a frame of {frame} is outside the limits of 1 to {MAX_FRAME_SIDE:,} pixels a side",
        )
        require(not (paired and self.frame_width % 2), f"{self.format} comes in pairs of pixels; use an even width")
        down, across = self.down, self.across
        require(
            down.block >= 1 and across.block >= 1,
            f"{across.span}x{down.span} pixels are fewer than the image's {self.width}x{self.height}; "
            "use larger frames or a larger crop",
        )
        require(down.block == self.block, f"{down.span} rows are not {self.height} blocks of {self.block}")
        require(
            (most := max(down.block, across.block)) <= MAX_FRAME_BLOCK,
            f"the frame would shrink {most} times; use frames and a size that make it 1 to {MAX_FRAME_BLOCK}",
        )
        require(
            min(self.top, self.left) >= 0 and down.stop <= self.frame_height and across.stop <= self.frame_width,
            f"a crop of {across.span}x{down.span} at {self.left},{self.top} is outside the {frame} frame",
        )

    @staticmethod
    def of(
        camera: str,
        size: tuple[int, int] = (32, 32),
        colours: Colours | None = None,
        crop: Crop | None = None,
        resize: Resize = "crop",
    ) -> "Camera":
        """Makes a camera from text such as "320x240:rgb565be", for images of `size` (height, width).

        The image shows all of `crop` (left, top, width, height), or else what `resize` keeps of the frame.
        `colours` is "rgb", "bgr" or "grey". By default, only a grey camera gives grey images.
        """
        frame_width, frame_height, name = parse_camera(camera)
        check_image_shape((*size, 1))
        frame = frame_height, frame_width
        left, top, width, height = crop or centre_crop(frame, size if resize == "crop" else frame)
        require(
            resize != "pad" or same_proportions((height, width), size),
            f"--resize pad would put black bars round {width}x{height} pixels, which a camera cannot do; train with "
            f"--resize stretch or crop, or use frames of the proportions of {size[1]}x{size[0]}",
        )
        block, colours = height // size[0], colours or ("grey" if name == "grey" else "rgb")
        if crop is None and (height, width) == (block * size[0], block * size[1]):
            return Camera(name, *frame, top, left, block, *size, colours)
        return Camera(name, *frame, top, left, block, *size, colours, height, width)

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
    def down(self) -> Axis:
        return Axis(self.top, self.height * self.block if self.crop_height is UNSET else self.crop_height, self.height)

    @property
    def across(self) -> Axis:
        return Axis(self.left, self.width * self.block if self.crop_width is UNSET else self.crop_width, self.width)

    @property
    def rows(self) -> slice:
        return slice(self.top, self.down.stop)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.across.stop)

    @property
    def crop(self) -> Crop:
        return self.left, self.top, self.across.span, self.down.span

    @property
    def area(self) -> int:
        """The pixels of a block."""
        return self.down.block * self.across.block

    def crop_in(self, size: tuple[int, int]) -> Crop:
        """The same part of a frame of another `size` (height, width)."""
        left, right = (round(x * size[1] / self.frame_width) for x in (self.left, self.across.stop))
        top, bottom = (round(y * size[0] / self.frame_height) for y in (self.top, self.down.stop))
        return left, top, max(1, right - left), max(1, bottom - top)

    def shown_part(self, size: tuple[int, int], resize: Resize) -> Crop | None:
        """What the image shows of a picture of `size` that is not a frame. None leaves that to `resize` alone.

        A picture in the frame's proportions stands for a frame. Any other stands for the crop.
        """
        crop = self.down.span, self.across.span
        if self.crop_width is UNSET:  # either `resize` shows the same, or an older model was trained that way
            return None
        if size in (crop, (self.height, self.width)):
            return 0, 0, size[1], size[0]
        if same_proportions(size, self.input_shape[:2]):
            return self.crop_in(size)
        return centre_crop(size, crop) if resize == "crop" else None

    @property
    def names(self) -> tuple[str, ...]:
        """Nothing, since pixels have no names."""
        return ()

    def without_names(self) -> "Camera":
        return self

    def describe(self) -> str:
        block = self.block if self.across.block == self.block else f"{self.across.block}x{self.block}"
        return (
            f"{self.frame_width}x{self.frame_height} {self.format} frames, of which "
            f"{self.across.span}x{self.down.span} pixels at {self.left},{self.top} are averaged in blocks of {block}"
        )

    @cached_property
    def colour_matrix(self) -> ColourMatrix:
        """One matrix both averages and converts, so nothing divides. Fields that no channel needs are left out."""
        fields, rgb, area = self.pixel_format.fields, np.array(self.pixel_format.to_rgb), self.area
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
        return ColourMatrix(tuple(fields[index] for index in used), rows, tuple(offsets.tolist()), shift)

    def as_input(self, array: ArrayLike) -> Bytes | None:
        """Returns frames as the camera sends them, (frames, *`input_shape`), or None if `array` is not of frames.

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
        """Returns the image of each frame, exactly as a device computes it."""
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

    def encode(self, pictures: Images) -> Bytes:
        """Returns RGB or grey `pictures` of the frame's size as frames in the camera's format."""
        pixel_format = self.pixel_format
        from_rgb = np.linalg.pinv(np.array(pixel_format.to_rgb, np.float64))
        # In fixed point, so that every machine rounds alike.
        weights = np.rint(from_rgb * 2**16).astype(np.int32)
        rgb = np.broadcast_to(pictures, (*pictures.shape[:3], 3)).astype(np.int32)
        words = np.zeros(pictures.shape[:3], np.int32)
        for field, (red, green, blue) in zip(pixel_format.fields, weights, strict=True):
            values, place = red * rgb[..., 0] + green * rgb[..., 1] + blue * rgb[..., 2], slice(None)
            if field.of != "own":
                values, place = values[..., ::2] + values[..., 1::2] >> 1, slice(int(field.of == "odd"), None, 2)
            words[..., place] |= ((values + 2**15 >> 16) + field.zero).clip(0, field.mask) << field.shift
        shifts = 8 * np.arange(pixel_format.pixel_bytes, dtype=np.int32)
        return (words[..., None] >> (shifts[::-1] if pixel_format.byte_order == "big" else shifts)).astype(np.uint8)

    def input_for(self, images: Images) -> Bytes:
        """Returns frames that show `images`, with grain and a noisy border. They give nearly those images back."""
        frames = np.empty((len(images), *self.input_shape), np.uint8)
        size = self.frame_height, self.frame_width, 3
        # A row or column that is skipped repeats the block before it.
        rows, columns = (
            np.searchsorted(axis.pixels[:, 0], np.arange(axis.start, axis.stop), "right") - 1
            for axis in (self.down, self.across)
        )
        for number, image in enumerate(images[..., ::-1] if self.colours == "bgr" else images):
            noise = np.random.PCG64(number).random_raw(-(-np.prod(size) // 8)).astype("<u8").view(np.uint8)
            picture = noise[: np.prod(size)].reshape(size)
            crop, large = picture[self.rows, self.columns], image[rows][:, columns]
            grain = crop.astype(np.int16) % (2 * _GRAIN + 1) - _GRAIN if self.area > 1 else 0
            crop[...] = (large + grain).clip(0, 255)
            frames[number] = self.encode(picture[None])[0]
        return frames

    def _convert(self, frames: Bytes) -> Images:
        """Adds up each block's rows first, in 16 bits, so that all else works on a `block`th of the values."""
        (fields, weights, offsets, shift), (size, _, _, order) = self.colour_matrix, self.pixel_format
        left, right = self.left & ~1, self.columns.stop + 1 & ~1  # whole pairs of pixels
        units: Integers = np.ascontiguousarray(frames[:, self.down.pixels.ravel(), left:right])
        if size == 2:  # no other format has a field that spans two bytes
            units = units.view("<u2")
            if order == "big":
                units = units << 8 | units >> 8
        units = units.reshape(len(frames), self.height, self.block, *units.shape[2:])
        own = self.across.pixels.T - left
        columns = {"own": own, "even": own & ~1, "odd": own | 1}

        @cache
        def row_sums(low_bit: int, mask: int) -> Integers:
            return (units >> low_bit & mask if mask < 255 or size == 2 else units).sum(2, dtype=np.uint16)

        sums = np.empty((len(frames), self.height, self.width, len(fields)), np.int64)
        for index, field in enumerate(fields):
            unit, low_bit = divmod(field.shift, 8 * units.itemsize)
            sums[..., index] = row_sums(low_bit, field.mask)[..., unit].take(columns[field.of], 2).sum(2)
        return (sums @ np.transpose(weights) + offsets >> shift).clip(0, 255).astype(np.uint8)


def parse_camera(text: str) -> tuple[int, int, str]:
    """A frame's width, height and format."""
    parts = re.fullmatch(r"\s*(\d{1,9})\s*[x×]\s*(\d{1,9})\s*[:, ]\s*(\S+)\s*", text.lower())
    if parts is None or 0 in (int(parts[1]), int(parts[2])):
        raise ClausewrightError(f"the camera is {text!r}; give WIDTHxHEIGHT:FORMAT, such as 320x240:rgb565be")
    return int(parts[1]), int(parts[2]), parts[3].replace("gray", "grey")


def centre_crop(size: tuple[int, int], proportions: tuple[int, int]) -> Crop:
    """The largest rectangle of those `proportions` in the middle of `size`. Both are (height, width)."""
    height = min(size[0], max(1, round(size[1] * proportions[0] / proportions[1])))
    width = min(size[1], max(1, round(size[0] * proportions[1] / proportions[0])))
    return (size[1] - width) // 2, (size[0] - height) // 2, width, height


def same_proportions(first: tuple[int, int], second: tuple[int, int], tolerance: float = 0.02) -> bool:
    return math.isclose(first[0] * second[1], first[1] * second[0], rel_tol=tolerance)


def check_distortion(resize: Resize, frame: tuple[int, int], pictures: tuple[int, int]) -> None:
    """Whole frames must be squeezed, or padded, as the training `pictures` were. Both are (height, width)."""
    if resize == "crop" or same_proportions(frame, pictures, _MOST_DISTORTION):
        return
    cause, frames = f"--resize {resize} is for pictures of {pictures[1]}x{pictures[0]}", f"{frame[1]}x{frame[0]} frames"
    require(resize != "pad", f"{cause}, and adds black bars that {frames} would lack; train with --resize crop")
    raise ClausewrightError(
        f"{cause}, and {frames} have other proportions; use --crop {','.join(map(str, centre_crop(frame, pictures)))} "
        f"to keep the shapes of things, or --crop 0,0,{frame[1]},{frame[0]} to see the whole frame"
    )


def _pixel_format(name: str) -> PixelFormat:
    require(
        name != "rgb565",
        "rgb565 does not say which byte comes first; use rgb565be for the high one, as sensors send it, "
        "or rgb565le for the low one, as V4L2 does",
    )
    require(name in PIXEL_FORMATS, f"there is no pixel format called {name!r}; use one of {', '.join(PIXEL_FORMATS)}")
    return PIXEL_FORMATS[name]
