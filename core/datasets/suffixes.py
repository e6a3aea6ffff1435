"""Which files are meant as images."""

_PICTURE_SUFFIXES = frozenset(
    ".png .apng .jpg .jpeg .jpe .jfif .bmp .dib .gif .tif .tiff .webp .avif .heic .heif .hif "  # noqa: SIM905
    ".jp2 .j2k .pbm .pgm .ppm .pnm .ras".split()
)
FRAME_SUFFIXES = frozenset(
    (".raw", ".bin", ".rgb565", ".565", ".rgb", ".bgr", ".yuv", ".yuyv", ".uyvy", ".grey", ".gray")
)
_UNREADABLE_SUFFIXES = frozenset((".jxl", ".svg", ".psd", ".dng", ".cr2", ".nef", ".arw", ".dcm"))
IMAGE_SUFFIXES = _PICTURE_SUFFIXES | FRAME_SUFFIXES | _UNREADABLE_SUFFIXES
"""A file with one of these is meant as an image, so it is never passed over."""
