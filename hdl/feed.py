"""What a device is fed, a batch at a time, as frames can be far larger than their images."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite, Readings
from clausewright.arrays import Bytes, Images, Integers
from clausewright.parallel import batches
from clausewright.views import StreamingView

from .beats import Beats, input_beats
from .capture import float_readings
from .ports import InputStream

_BATCH_BYTES, _BATCH_IMAGES = 1 << 24, 256
_NANS = 0x7FC00000, 0xFF800001  # the usual one, and the one nearest to −∞


class Feed:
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
