"""How cameras pack colours into bytes, as data that every back end interprets."""

from fractions import Fraction
from typing import Literal, NamedTuple

Row = tuple[Fraction, ...]


class Field(NamedTuple):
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
    fields: tuple[Field, ...]
    to_rgb: tuple[Row, Row, Row]
    """Red, green and blue from 0 to 255: a weight for each field, less its `zero`."""
    byte_order: Literal["little", "big"] = "little"
    """How a pixel's bytes make its word."""

    @property
    def paired(self) -> bool:
        return any(field.of != "own" for field in self.fields)


LUMA: Row = (Fraction(299, 1000), Fraction(587, 1000), Fraction(114, 1000))  # ITU-R BT.601
_ONE, _NONE = Fraction(1), Fraction(0)


def _rgb(pixel_bytes: int, red: Field, green: Field, blue: Field) -> PixelFormat:
    r, g, b = (Fraction(255, field.mask) for field in (red, green, blue))
    return PixelFormat(pixel_bytes, (red, green, blue), ((r, _NONE, _NONE), (_NONE, g, _NONE), (_NONE, _NONE, b)))


def _yuv(luma_shift: int, *, full: bool) -> PixelFormat:
    """BT.601. Unless the range is `full`, Y runs from 16 to 235, and U and V from 16 to 240."""
    y, chroma = (_ONE, _ONE) if full else (Fraction(255, 219), Fraction(255, 224))
    red, green, blue = LUMA
    u, v = 2 * (1 - blue) * chroma, 2 * (1 - red) * chroma
    fields = (
        Field(luma_shift, 8, zero=0 if full else 16),
        Field(8 - luma_shift, 8, "even", zero=128),
        Field(8 - luma_shift, 8, "odd", zero=128),
    )
    return PixelFormat(2, fields, ((y, _NONE, v), (y, -u * blue / green, -v * red / green), (y, u, _NONE)))


_RGB565 = _rgb(2, Field(11, 5), Field(5, 6), Field(0, 5))

PIXEL_FORMATS = {
    "rgb565be": _RGB565._replace(byte_order="big"),
    "rgb565le": _RGB565,
    "yuyv": _yuv(0, full=False),
    "uyvy": _yuv(8, full=False),
    "yuyv-full": _yuv(0, full=True),
    "uyvy-full": _yuv(8, full=True),
    "rgb888": _rgb(3, Field(0, 8), Field(8, 8), Field(16, 8)),
    "bgr888": _rgb(3, Field(16, 8), Field(8, 8), Field(0, 8)),
    "grey": PixelFormat(1, (Field(0, 8),), ((_ONE,), (_ONE,), (_ONE,))),
}
