"""What a device is fed, a batch at a time, as frames can be far larger than their images."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.arrays import Bytes, Images
from clausewright.parallel import batches

from .beats import Beats, input_beats
from .ports import InputStream

_BATCH_BYTES, _BATCH_IMAGES = 1 << 24, 256


class Feed:
    """`inputs` are images, or the raw input of the model's capture. For images, a capture makes up its input."""

    def __init__(self, model: Composite, inputs: ArrayLike) -> None:
        raw = model.capture.as_input(inputs) if model.capture else None
        self._model, self.given = model, model.check_images(inputs) if raw is None else raw

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def images(self) -> Images:
        """Those that the views see, and from which the expected sums follow. Made-up input changes them a little."""
        model = self._model
        if model.capture is None:
            return self.given
        return np.concatenate([np.zeros((0, *model.image_shape), np.uint8), *map(model.check_images, self._batches())])

    def beats(self, streams: Sequence[InputStream]) -> Iterator[list[Beats]]:
        """Batch after batch, the beats of each stream."""
        for raw in self._batches():
            yield [input_beats(each, self._model.check_images(raw) if each.host_view else raw) for each in streams]

    def _batches(self) -> Iterator[Bytes]:
        size = min(_BATCH_IMAGES, max(1, _BATCH_BYTES // prod(self._model.input_shape)))
        return (self._model.device_input(self.given[batch]) for batch in batches(len(self), size))
