"""Many pictures and raw frames become one array of small images."""

from collections.abc import Iterator
from statistics import median_low

import numpy as np

from ..arrays import Bytes, Images, Integers
from ..capture import Camera
from ..capture.staging import encoded_frames
from ..errors import ClausewrightError, naming, require
from ..parallel import Progress, thread_map
from ..preparation import Preparation
from . import pictures
from .files import File
from .pictures import Picture, RangeFitter, Size, Values
from .suffixes import FRAME_SUFFIXES

_SAMPLE = 64  # pictures, whose sizes choose the images'
_LARGEST_KEPT, _SIDE, _MOST_OBLONG = 64, 32, 1.8
_OVERSAMPLING = 4
_WORTH_THREADS = 16_000  # bytes a file. Smaller ones take mostly Python's time, which threads cannot share
_A_TASK = 1 << 20  # bytes of files


def usual_size(files: list[File]) -> Size:
    """The median height and width of a sample."""
    sizes = []
    with pictures.without_warnings():
        for file in sorted(files[:: -(-len(files) // _SAMPLE)], key=lambda file: file.position):
            with naming(file.path):
                require(file.suffix not in FRAME_SUFFIXES, _NEEDS_CAMERA)
                sizes.append(pictures.upright_size(file.read()))
    return median_low(height for height, _ in sizes), median_low(width for _, width in sizes)


def size_for(usual: Size) -> Size:
    """Small pictures keep their size. Others get about 32×32 pixels, in a square unless they are long and thin."""
    if max(usual) <= _LARGEST_KEPT:
        return usual
    if max(usual) <= _MOST_OBLONG * min(usual):
        return _SIDE, _SIDE
    scale = min(1, _SIDE / (usual[0] * usual[1]) ** 0.5, 4 * _SIDE / max(usual))
    return max(1, round(usual[0] * scale)), max(1, round(usual[1] * scale))


_NEEDS_CAMERA = "a raw frame does not say its size or format; train with --camera, such as 320x240:rgb565be"


def frame_counts(files: list[File], camera: Camera | None) -> Integers:
    """How many images each file holds: a raw file may have several frames, end to end."""
    counts = np.ones(len(files), np.int64)
    for index, file in enumerate(files):
        if file.suffix in FRAME_SUFFIXES:
            with naming(file.path):
                if camera is None:
                    raise ClausewrightError(_NEEDS_CAMERA)
                size, frame = file.size(), int(np.prod(camera.input_shape))
                require(
                    size and size % frame == 0,
                    f"its {size:,} bytes are not one or more {frame:,}-byte frames of "
                    f"{camera.frame_width}x{camera.frame_height} {camera.format}; check it, and --camera",
                )
                counts[index] = size // frame
    return counts


class ImageMaker:
    """Makes images of one size, in RGB or grey."""

    def __init__(self, size: Size, preparation: Preparation, fitter: RangeFitter | None = None) -> None:
        """`fitter` is shown each picture of more than 8 bits."""
        self._size, self._resize = size, preparation.resize
        self._pixel_range, self._fitter = preparation.pixel_range or None, fitter
        self.camera = preparation.capture if isinstance(preparation.capture, Camera) else None
        self._enough = max(_OVERSAMPLING * max(size), max(self.camera.input_shape) + 1 if self.camera else 0)

    def frames(self, source: Picture | Bytes) -> Bytes | None:
        """What the camera would send, if `source` is raw frames or a picture of a whole frame."""
        if isinstance(source, np.ndarray):
            return source
        if self.camera and (source.height, source.width) == self.camera.input_shape[:2]:
            return encoded_frames(self.camera, pictures.pixels_of(source)[None])
        return None

    def images(self, source: Picture | Bytes) -> Images:
        if self.camera and (frames := self.frames(source)) is not None:
            return self.camera.images(frames)[..., :: -1 if self.camera.colours == "bgr" else 1]
        assert isinstance(source, Picture)
        resize = self._resize
        if self.camera and (part := self.camera.shown_part((source.height, source.width), resize)):
            left, top, width, height = part
            source, resize = source.crop((left, top, left + width, top + height)), "stretch"
        return pictures.pixels_of(pictures.resized(source, self._size, resize))[None]

    def decode(self, file: File, content: bytes) -> Picture | Bytes:
        if self.camera and file.suffix in FRAME_SUFFIXES:
            return np.frombuffer(content, np.uint8).reshape(-1, *self.camera.input_shape)
        return pictures.decode(content, self._enough, self._to_bytes)

    def _to_bytes(self, values: Values) -> Bytes:
        if self._fitter is not None:
            self._fitter.add(values)
        return pictures.scaled(values, self._pixel_range)

    def read(self, files: list[File], counts: Integers, progress: Progress) -> Images:
        """They have one channel if every pixel is grey."""
        starts = (counts.cumsum() - counts).tolist()
        images = np.zeros((counts.sum(), *self._size, 1), np.uint8)

        def convert(task: list[tuple[int, bytes]]) -> list[tuple[int, Images]]:
            made = []
            try:
                for index, content in task:
                    made.append((starts[index], self.images(self.decode(files[index], content))))
            except ClausewrightError as error:
                raise ClausewrightError(f"{files[index].path}: {error}") from error
            return made

        sample = files[:: -(-len(files) // _SAMPLE)]
        with pictures.without_warnings():
            threaded = len(files) > 1 and median_low(map(_size_of, sample)) >= _WORTH_THREADS
            for made in (thread_map if threaded else map)(convert, _tasks(files)):
                for start, part in made:
                    if part.shape[3] > images.shape[3] and (part != part[..., :1]).any():
                        images = images.repeat(3, axis=3)
                    images[start : start + len(part)] = part[..., : images.shape[3]]
                progress(sum(len(part) for _, part in made))
        return images


def _size_of(file: File) -> int:
    with naming(file.path):
        return file.size()


def _tasks(files: list[File]) -> Iterator[list[tuple[int, bytes]]]:
    """Each file's index and bytes, a few at a time. One thread reads them, in their archive's order."""
    task, size = [], 0
    for index in sorted(range(len(files)), key=lambda index: files[index].position):
        with naming(files[index].path):
            task.append((index, files[index].read()))
        size += len(task[-1][1])
        if size >= _A_TASK:
            yield task
            task, size = [], 0
    yield task
