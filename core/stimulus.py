"""The inputs that a device is tested with, the answers that it must give, and the clauses that those inputs cover."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Bytes, Images, Integers, Shape, describe_shape
from .errors import require
from .model import Composite
from .parallel import batches
from .views import HostView, StreamingView

_BATCH_BYTES, _BATCH_IMAGES = 1 << 24, 256
_COVERAGE_BATCH = 64
_NANS = 0x7FC00000, 0xFF800001  # the usual one, and the one nearest to −∞


class Stimulus:
    """What a device is fed. It is made a batch at a time, as frames can be far larger than their images.

    `inputs` are images, or the raw input of the model's capture. For images, a capture makes up its input.
    With `try_nan`, a device that takes floats is first fed `nan_inputs` more, each with one reading that is NaN.
    """

    def __init__(self, model: Composite, inputs: ArrayLike, *, try_nan: bool = False) -> None:
        raw = model.capture.as_input(inputs) if model.capture else None
        self._model, self.given = model, model.check_images(inputs) if raw is None else raw
        if readings := model.preparation.readings:  # they are small, and an image would not show a NaN
            self.given = model.device_input(self.given)
        # With only host views a device is fed no readings, and the host refuses a NaN.
        is_fed = any(isinstance(each.view, StreamingView) for each in model.specialists)
        self._floats = readings if is_fed and readings and readings.floats else None
        self.nan_inputs = 0
        if try_nan and len(self) and (readings := self._floats):
            probes = np.repeat(self.given[:1], len(_NANS), 0)
            probes.reshape(len(_NANS), -1).view("<u4")[[0, 1], [0, readings.features - 1]] = _NANS
            self.given, self.nan_inputs = np.concatenate([probes, self.given]), len(_NANS)

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def images(self) -> Images:
        """The images that the views see, from which the expected sums follow. Made-up input changes them a little."""
        model = self._model
        if model.capture is None:
            return self.given
        return np.concatenate([np.zeros((0, *model.image_shape), np.uint8), *map(self._images_of, self._batches())])

    def expected(self) -> tuple[Integers, Integers]:
        """The class sums and the answers that a device must give."""
        model, sums = self._model, self._model.class_sums(self.images)
        has_nan = self._floats.nans(self.given).any(1) if self._floats else False
        return sums, np.where(has_nan, model.unsure, model.decide(sums))

    def packed(self, views: Sequence[HostView | None]) -> Iterator[list[Bytes]]:
        """Batch after batch, each view's bits as (inputs, bytes). For None, they are the device's own input."""
        shapes = self._model.host_views
        for raw in self._batches():
            yield [
                raw.reshape(len(raw), -1) if view is None else pack_view(view, shapes[view], self._images_of(raw))
                for view in views
            ]

    def _images_of(self, raw: Bytes) -> Images:
        return self._floats.count_levels(raw) if self._floats else self._model.check_images(raw)

    def _batches(self) -> Iterator[Bytes]:
        size = min(_BATCH_IMAGES, max(1, _BATCH_BYTES // prod(self._model.input_shape)))
        return (self._model.device_input(self.given[batch]) for batch in batches(len(self), size))


def pack_view(view: HostView, shape: Shape, images: Images) -> Bytes:
    """A host view as a device takes it: (images, bytes), with whole bytes for each pixel and the first plane lowest."""
    bits = view.planes(images).transpose(0, 2, 3, 1)
    require(
        bits.shape[1:] == shape,
        f"view {view.name!r} gives {describe_shape(bits.shape[1:])} bits, "
        f"but the model's clauses are for {describe_shape(shape)}",
    )
    return np.packbits(bits, axis=3, bitorder="little").reshape(len(images), -1)


class Coverage(NamedTuple):
    """How many of a model's clauses a set of images puts to the test."""

    clauses: int
    fired: int
    """Those that fire on at least one image."""
    toggled: int
    """Those that fire on one image and not on another."""


def coverage(model: Composite, images: Images) -> Coverage:
    counts = np.sum([fired.sum(1) for fired in firings(model, images)], axis=0)
    return Coverage(len(counts), int((counts > 0).sum()), int(((counts > 0) & (counts < len(images))).sum()))


def firings(model: Composite, images: Images) -> Iterator[NDArray[np.bool_]]:
    """Batch after batch, (clauses, images): which fire. The clauses are those of specialist after specialist."""
    from .inference import (
        Matcher,
        slice_views,  # Numba must not load inside the simulator
    )

    views = list(dict.fromkeys(each.view for each in model.specialists))
    matchers = [(views.index(each.view), Matcher(each.clauses)) for each in model.specialists]
    for batch in batches(len(images), _COVERAGE_BATCH):
        sliced = slice_views(views, images[batch])
        packed = np.vstack([matcher.fired(sliced[view]) for view, matcher in matchers])
        yield np.unpackbits(packed, axis=1, count=len(images[batch]), bitorder="little").view(np.bool_)
