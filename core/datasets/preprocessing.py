"""Preprocessing: resizes pictures and arrays, converts their colours, and encodes a table's rows as images."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..arrays import (
    Bytes,
    Images,
    Integers,
    Shape,
    arranged,
    as_pixels,
    check_image_shape,
    describe_shape,
    shape_of_images,
    to_grey,
)
from ..capture import Camera, Readings, dispatch
from ..capture.camera import check_distortion
from ..capture.quantiles import fit_readings
from ..errors import naming, require
from ..limits import MAX_FEATURES
from ..model import Composite, check_brightness
from ..preparation import Preparation, TableLayout
from .archives import FRAME_SUFFIXES, File
from .csv import indices_of
from .sources import Array, Content, LoadOptions, StoredArray
from .splits import ORIGINAL_SCALE
from .tables import are_readings, in_pixel_order, layout_of_array, square_shapes, without_left_out

_WORTH_KEEPING = 1.25  # times an image's side, from which a picture has detail that augmentation can use
_MOST_ORIGINAL_BYTES = 1 << 29


class Preprocessed(NamedTuple):
    images: Images
    table: Array | None = None
    counts: Integers | None = None
    """Of the images in each file."""
    originals: Images | None = None


def image_names(files: list[File], counts: Integers) -> list[str]:
    """Each file's path, with an index for each frame of a file that has several."""
    return [
        file.path if count == 1 else f"{file.path}[{index}]"
        for file, count in zip(files, counts.tolist(), strict=True)
        for index in range(count)
    ]


class Preprocessor:
    """Makes a model's images from what a data set stores. The first split decides how, unless a model has."""

    def __init__(self, options: LoadOptions, shape: Shape | None = None) -> None:
        self._options = options
        self.shape = options.like.image_shape if options.like else shape
        self.preparation = options.like.preparation if options.like else options.preparation()
        if options.group_pattern is not None:
            self.preparation = replace(self.preparation, group_pattern=options.group_pattern)
        if capture := self.preparation.capture:
            dispatch({Camera: "frames", Readings: "rows"}, capture, "reading data")
            self.shape = capture.image_shape
        self.unread_training: Callable[[], Content] | None = None
        """The training split, if only others are prepared. A pixel range is fitted on it all the same."""
        self._is_fitted = bool(options.like or shape)
        self._expected_by = "the model takes" if self._is_fitted else "the training split has"

    def prepare(self, content: Content, layout: TableLayout | None = None, *, to_learn: bool = False) -> Preprocessed:
        """`layout` is that of the CSV file whose chosen columns `content` holds."""
        prepared = self._files(content, to_learn) if isinstance(content, list) else self._array(content, layout)
        if layout is None and (prepared.table is None or self._options.like):
            self._options.refuse(["keep_columns"], "no column is left out")
        if layout and not self._is_fitted:
            self._remember(layout)
        if not self._is_fitted and prepared.images.shape[3] != 3:
            self._options.refuse(["channel_order"], "the images are not of three channels")
        self._is_fitted = True
        return prepared

    def holds_frames(self, stored: StoredArray) -> bool:
        camera = self.preparation.camera
        return camera is not None and camera.as_input(np.empty((0, *stored.shape[1:]), stored.dtype)) is not None

    def _files(self, files: list[File], to_learn: bool) -> Preprocessed:
        from .pictures import frame_counts, is_small, size_for, usual_size

        self._options.refuse(["table"], "the data is pictures")
        require(not self.preparation.readings, "the model takes readings; give a CSV or an array")
        channels = self.shape[2] if self.shape else 3
        require(channels in (1, 3), f"a picture is grey or RGB, but the model takes {channels} channels; use .npy")
        counts = frame_counts(files, self.preparation.camera)
        pictures = [] if self._is_fitted else [file for file in files if file.suffix not in FRAME_SUFFIXES]
        usual = usual_size(pictures) if pictures else None
        if self._options.side and not (self._is_fitted or self._options.size):
            self._enlarge_camera(usual, self._options.side)
        size = self.shape[:2] if self.shape else self._options.size or size_for(usual or (0, 0), self._options.side)
        camera, source = self.preparation.camera, usual or self.preparation.resized_from or size
        if self._options.side and usual and not (is_small(usual) or camera or self._options.resize):
            self.preparation = replace(self.preparation, resize="stretch")
        has_more = max(source[0] / size[0], source[1] / size[1]) >= _WORTH_KEEPING and not camera
        has_room = len(files) * math.prod(size) * channels * ORIGINAL_SCALE**2 <= _MOST_ORIGINAL_BYTES
        scales = (1, ORIGINAL_SCALE) if to_learn and has_more and has_room else (1,)
        images, *larger = self._read(files, counts, size, scales)
        if usual:
            self._fit_shape((*usual, images.shape[3]), size)
        originals = self._coloured(larger[0], is_rgb=True) if larger else None
        return Preprocessed(self._coloured(images, is_rgb=True), counts=counts, originals=originals)

    def _enlarge_camera(self, usual: tuple[int, int] | None, side: int) -> None:
        """Makes a camera's images as large as `side`, but leaves it two pixels each way to average."""
        from .pictures import is_small

        camera = self.preparation.camera
        if camera and isinstance(self._options.camera, str) and not (usual and is_small(usual)):
            shown = self._options.crop[2:] if self._options.crop else camera.input_shape[:2]
            side = max(min(side, min(shown) // 2), min(side, *camera.image_shape[:2]))
            camera = dataclasses.replace(self._options, size=(side, side)).preparation().camera
            assert camera
            self.preparation, self.shape = replace(self.preparation, capture=camera), camera.image_shape

    def _read(
        self, files: list[File], counts: Integers, size: tuple[int, int], scales: tuple[int, ...]
    ) -> list[Images]:
        """Pictures whose range must be fitted are read twice, since they may be too large to keep."""
        from .pictures import ImageDecoder, RangeFitter, frame_counts

        def read(files: list[File], counts: Integers, fitter: RangeFitter | None = None) -> list[Images]:
            with self._options.bar(int(counts.sum())) as progress:
                return ImageDecoder(size, self.preparation, fitter).read(files, counts, progress, scales)

        fitter = RangeFitter()
        images = read(files, counts, None if self._is_fitted else fitter)
        if len(fitter) and self.unread_training and isinstance(training := self.unread_training(), list):
            read(training, frame_counts(training, self.preparation.camera), fitter := RangeFitter())
        if not (found := fitter.fitted()):
            return images
        self.preparation = replace(self.preparation, pixel_range=found)
        low, high = found
        self._options.say(f"The pictures have more than 8 bits; their values {low:,} to {high:,} become 0 to 255.")
        return read(files, counts)

    def _remember(self, layout: TableLayout) -> None:
        if not layout.is_plain:
            self.preparation = replace(self.preparation, layout=layout)

    def _array(self, stored: StoredArray, layout: TableLayout | None) -> Preprocessed:
        require(stored.shape[:1] != (0,), "there are no images")
        if (camera := self.preparation.camera) and self.holds_frames(stored):
            return Preprocessed(np.concatenate([camera.images(frames) for frames in stored.batches()]))
        if len(stored.shape) == 2 and not self._is_fitted:
            stored = StoredArray.of(stored.read(), stored.column_names)
        if len(stored.shape) == 2 and (
            self.preparation.readings or (not self._is_fitted and are_readings(stored, self._options))
        ):
            return self._table(stored if layout else self._without_counters(stored))
        self._options.refuse(["table"], f"the array has {len(stored.shape)} axes")
        source = shape_of_images(stored.shape, self._known_shapes(stored))
        if not self._is_fitted:
            self._fit_shape(source, self.shape[:2] if self.shape else self._options.size or source[:2])
        assert self.shape
        require(
            source in (self.shape, self.preparation.resized_from) or self._is_frame(source),
            f"it is {describe_shape(stored.shape)}, but {self._expected_by} "
            f"images of {describe_shape(self.shape)} (height×width×channels); resize it",
        )
        given, is_rgb = stored.read(), stored.is_rgb
        images = arranged(in_pixel_order(as_pixels(given), stored.column_names), source)
        if source != self.shape or self._is_frame(source):
            require({source[2], self.shape[2]} <= {1, 3}, f"images of {source[2]} channels cannot be converted")
            is_bgr = self.preparation.channel_order == "bgr" and not is_rgb
            images, is_rgb = self._resized(images[..., ::-1] if is_bgr else images), True
        images = self._coloured(images, is_rgb=is_rgb)
        if self._options.like:
            check_brightness(given, images, self._options.like)
        return Preprocessed(images)

    def _fit_shape(self, source: Shape, size: tuple[int, int]) -> None:
        """Decides the images' shape, from that of the first split's pictures or arrays."""
        grey = self._options.grey
        self.shape = self.shape or (*size, source[2] if grey is None else 1 if grey else 3)
        check_image_shape(self.shape)
        if self.preparation.camera and isinstance(self._options.camera, str) and self._options.crop is None:
            check_distortion(self.preparation.resize, self.preparation.camera.input_shape[:2], source[:2])
        if source != self.shape and not self._is_frame(source):
            self.preparation = replace(self.preparation, resized_from=source)
            self._options.say(
                f"Making images of {describe_shape(self.shape)} from {describe_shape(source)} "
                f"(height×width×channels), with --resize {self.preparation.resize}; --size chooses another size."
            )

    def _is_frame(self, source: Shape) -> bool:
        return self.preparation.camera is not None and source[:2] == self.preparation.camera.input_shape[:2]

    def _known_shapes(self, stored: StoredArray) -> list[Shape]:
        known = [shape for shape in (self.shape, self.preparation.resized_from) if shape]
        if not self._is_fitted:
            sizes = [self._options.size] if self._options.size else []
            known += [(*size, channels) for size in sizes for channels in (1, 3)]
            known += square_shapes(stored.shape[1]) if len(stored.shape) == 2 else []
        return known

    def _resized(self, images: Images) -> Images:
        from .pictures import ImageDecoder, from_pixels

        assert self.shape
        if images.shape[1:3] == self.shape[:2] and not self.preparation.camera:
            return images
        decoder = ImageDecoder(self.shape[:2], self.preparation)
        return np.concatenate([decoder.images(from_pixels(image)) for image in images])

    def _coloured(self, images: Images, *, is_rgb: bool) -> Bytes:
        assert self.shape
        if images.shape[3] != self.shape[2]:
            return to_grey(images) if self.shape[2] == 1 else images.repeat(3, axis=3)
        return np.ascontiguousarray(images[..., ::-1] if is_rgb and self.preparation.channel_order == "bgr" else images)

    def _without_counters(self, stored: StoredArray) -> StoredArray:
        if not self._is_fitted:
            training = self.unread_training() if self.unread_training else stored
            if isinstance(training, StoredArray) and training.shape[1:] == stored.shape[1:]:
                self._remember(layout_of_array(StoredArray.of(training.read(), training.column_names), self._options))
        return without_left_out(stored, self.preparation.layout) if self.preparation.layout else stored

    def _table(self, stored: StoredArray) -> Preprocessed:
        readings, table, names = self.preparation.readings, stored.read(), stored.column_names
        if readings is None:
            require(table.shape[1] <= MAX_FEATURES, f"there are {table.shape[1]:,} features; use 1 to {MAX_FEATURES:,}")
            readings = fit_readings(table, names=names)
            self.shape = readings.image_shape
            self.preparation = Preparation(capture=readings, layout=self.preparation.layout)
        elif names and readings.names:
            require(len(names) == table.shape[1], f"there are {len(names)} names for {table.shape[1]} features")
            table = table[:, indices_of(readings.names, names)]
        return Preprocessed(readings.images(table), table)


def device_frames(content: Content, model: Composite, places: Integers) -> Bytes | None:
    """The frames at those of the rising `places` that there are; None unless they are all whole frames."""
    camera, frames, start = model.preparation.camera, [], 0
    if camera is None:
        return None
    if isinstance(content, StoredArray):
        if not Preprocessor(LoadOptions(model)).holds_frames(content):
            return None
        for batch in content.batches():
            frames.append(camera.as_input(batch[places[(places >= start) & (places < start + len(batch))] - start]))
            start += len(batch)
    else:
        from .pictures import ImageDecoder, frame_counts

        decoder, counts = ImageDecoder(model.image_shape[:2], model.preparation), frame_counts(content, camera)
        owners, starts = np.searchsorted(counts.cumsum(), places, side="right"), counts.cumsum() - counts
        found = {}
        for index in sorted(set(owners.tolist()) - {len(content)}, key=lambda index: content[index].position):
            with naming(content[index].path):
                whole = decoder.frames(decoder.decode(content[index], content[index].read()))
            if whole is None:
                return None
            found[index] = whole[places[owners == index] - starts[index]]
        frames = [found[index] for index in sorted(found)]
    return np.concatenate(frames)  # type: ignore[arg-type]
