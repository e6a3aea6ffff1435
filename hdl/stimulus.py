"""What a device is fed, a batch at a time, as frames can be far larger than their images."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clausewright import Composite, Readings
from clausewright.arrays import Bytes, Images, Integers
from clausewright.parallel import batches
from clausewright.views import StreamingView

from .capture import float_readings
from .ports import Beats, InputStream, input_beats

_BATCH_BYTES, _BATCH_IMAGES = 1 << 24, 256
_NANS = 0x7FC00000, 0xFF800001  # the usual one, and the one nearest to −∞


class Stimulus:
    """`inputs` are images, or the raw input of the model's capture. For images, a capture makes up its input.

    With `try_nan`, a device that takes floats is first fed `nan_inputs` more, each with one reading that is NaN.
    """

    def __init__(self, model: Composite, inputs: ArrayLike, *, try_nan: bool = False) -> None:
        raw = model.capture.as_input(inputs) if model.capture else None
        self._model, self.given = model, model.check_images(inputs) if raw is None else raw
        if isinstance(model.capture, Readings):  # they are small, and an image would not show a NaN
            self.given = model.device_input(self.given)
        # With only host views a device is fed no readings, and the host refuses a NaN.
        is_fed = any(isinstance(each.view, StreamingView) for each in model.specialists)
        self._floats, self.nan_inputs = float_readings(model.capture) if is_fed else None, 0
        if try_nan and len(self) and (readings := self._floats):
            probes = np.repeat(self.given[:1], len(_NANS), 0)
            probes.reshape(len(_NANS), -1).view("<u4")[[0, 1], [0, readings.features - 1]] = _NANS
            self.given, self.nan_inputs = np.concatenate([probes, self.given]), len(_NANS)

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def images(self) -> Images:
        """Those that the views see, and from which the expected sums follow. Made-up input changes them a little."""
        model = self._model
        if model.capture is None:
            return self.given
        return np.concatenate([np.zeros((0, *model.image_shape), np.uint8), *map(self._images_of, self._batches())])

    def expected(self) -> tuple[Integers, Integers]:
        """The class sums and the answers that a device must give."""
        model, sums = self._model, self._model.class_sums(self.images)
        has_nan = self._floats.nans(self.given).any(1) if self._floats else False
        return sums, np.where(has_nan, model.unsure, model.decide(sums))

    def beats(self, streams: Sequence[InputStream]) -> Iterator[list[Beats]]:
        """Batch after batch, the beats of each stream."""
        for raw in self._batches():
            yield [input_beats(each, self._images_of(raw) if each.host_view else raw) for each in streams]

    def _images_of(self, raw: Bytes) -> Images:
        return self._floats.count_levels(raw) if self._floats else self._model.check_images(raw)

    def _batches(self) -> Iterator[Bytes]:
        size = min(_BATCH_IMAGES, max(1, _BATCH_BYTES // prod(self._model.input_shape)))
        return (self._model.device_input(self.given[batch]) for batch in batches(len(self), size))


# MERGED coverage: How much of a model a set of images puts to the test.
_COVERAGE_BATCH = 64


class Coverage(NamedTuple):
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
    from clausewright.inference import slice_views  # Numba must not load inside the simulator
    from clausewright.matching import Matcher

    views = list(dict.fromkeys(each.view for each in model.specialists))
    matchers = [(views.index(each.view), Matcher(each.clauses)) for each in model.specialists]
    for batch in batches(len(images), _COVERAGE_BATCH):
        sliced = slice_views(views, images[batch])
        packed = np.vstack([matcher.fired(sliced[view]) for view, matcher in matchers])
        yield np.unpackbits(packed, axis=1, count=len(images[batch]), bitorder="little").view(np.bool_)
