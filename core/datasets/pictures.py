"""Decodes and resizes one picture. Importing this imports Pillow."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..arrays import Bytes
from ..errors import ClausewrightError, require
from ..images import as_pixels
from ..preparation import Resize

MAX_PICTURE_PIXELS = 120_000_000
_TOO_LARGE = f"it has more than {MAX_PICTURE_PIXELS:,} pixels; shrink it"
_DAMAGED = "it is damaged, or is not a picture of a kind that is read (PNG, JPEG, BMP, GIF, TIFF, WebP, AVIF, PNM)"
# Not every format that Pillow knows: for some it would start another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "SUN", "AVIF")
_NEARLY_WHITE = 192

Picture = Image.Image
Size = tuple[int, int]
"""Height and width."""


@contextmanager
def without_warnings() -> Iterator[None]:
    """Pillow warns of odd metadata, and of sizes within our own limit. Threads cannot each silence it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


def decode(content: bytes, enough: int) -> Picture:
    """Upright, opaque, and grey or RGB. A large JPEG is decoded at a fraction of its size, down to `enough` a side."""
    with _opened(content) as picture:
        if picture.format == "PNG":  # decoding skips its checksums, and `verify` uses a picture up
            Image.open(io.BytesIO(content), formats=["PNG"]).verify()
        picture.draft(None, (enough, enough))
        picture.load()
        if picture.info:
            ImageOps.exif_transpose(picture, in_place=True)
        return _plain(picture)


def upright_size(content: bytes) -> Size:
    with _opened(content) as picture:
        turned = "exif" in picture.info and picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return picture.size if turned else (picture.height, picture.width)


def from_pixels(pixels: Bytes) -> Picture:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def pixels_of(picture: Picture) -> Bytes:
    return np.frombuffer(picture.tobytes(), np.uint8).reshape(picture.height, picture.width, -1)


def resized(picture: Picture, size: Size, resize: Resize) -> Picture:
    """Shrinking by half or more averages boxes of pixels, as a `Camera` does."""
    height, width = size
    if picture.size == (width, height):
        return picture
    scale = (min if resize == "pad" else max)(width / picture.width, height / picture.height)
    method = Image.Resampling.BOX if scale <= 0.5 else Image.Resampling.BILINEAR
    if resize == "crop":
        return ImageOps.fit(picture, (width, height), method)
    if resize == "stretch":
        return picture.resize((width, height), method)
    inner = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))), method)
    padded = Image.new(picture.mode, (width, height))
    padded.paste(inner, ((width - inner.width) // 2, (height - inner.height) // 2))
    return padded


@contextmanager
def _opened(content: bytes) -> Iterator[Picture]:
    try:
        picture = Image.open(io.BytesIO(content), formats=_FORMATS)
        require(picture.width * picture.height <= MAX_PICTURE_PIXELS, _TOO_LARGE)
        yield picture
    except (ClausewrightError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise ClausewrightError(_TOO_LARGE) from error
    except Exception as error:  # Pillow's decoders raise errors of a dozen kinds
        raise ClausewrightError(_DAMAGED) from error


def _plain(picture: Picture) -> Picture:
    if picture.mode == "F":
        return Image.fromarray(as_pixels(np.asarray(picture)))
    if picture.mode.startswith("I"):  # Pillow's own conversion would clip these at 255
        values = np.asarray(picture)
        require(0 <= values.min() <= values.max() < 1 << 16, "its pixels are negative or pass 16 bits; rescale it")
        return Image.fromarray((values >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        return _opaque(picture.convert("RGBA"))
    return picture if picture.mode in ("L", "RGB") else picture.convert("L" if picture.mode == "1" else "RGB")


def _opaque(picture: Picture) -> Picture:
    """On white, unless all that shows is nearly white itself."""

    def on(colour: str) -> Picture:
        ground = Image.new("RGB", picture.size, colour)
        ground.paste(picture, mask=picture)
        return ground

    on_white = on("white")
    return on("black") if np.min(on_white.getextrema()) >= _NEARLY_WHITE else on_white
