"""Compression's `Feed` on a GPU. In a refit, only `get` waits for the device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from clausewright.arrays import Images
from clausewright.parallel import batches
from clausewright.simd import LINE
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from ..augmentation import Variations
from ..compression.bank import Banks, clause_count
from ..compression.judge import Judge
from .chunks import WORD_IMAGES
from .judge import GpuJudge
from .launching import BitKernel, upload, using
from .matching import GpuMatcher
from .program import SHARE_CLAUSES
from .viewer import Viewer


class GpuFeed:
    def __init__(self, images: Images, threads: int, gpu: int) -> None:
        self._gpu = gpu
        with self.current():
            self._viewer = Viewer(images, threads)
            self._match, self._class_sums, self._clause_sums = map(BitKernel, ("match", "class_sums", "clause_sums"))

    def current(self) -> AbstractContextManager[object]:
        return using(self._gpu)

    def put(self, array: NDArray[Any]) -> Array:
        return upload(array)

    def get(self, array: Array) -> NDArray[Any]:
        return array.get()

    def outputs(self, banks: Banks, variations: Variations) -> Iterator[Array]:
        used, count = [bank for bank in banks if len(bank)], clause_count(banks)
        views = list(dict.fromkeys(bank.view for bank in used))
        matchers = [GpuMatcher(self._match, bank.clauses()) for bank in used]
        # Two groups' outputs exist at a time. A group is whole batches, which large images fill in several chunks.
        size = self._viewer.chunk_images(views, more_bytes=count // 4)
        for group in batches(len(variations), max(1, size // LINE_BITS) * LINE_BITS):
            own = variations[group]
            fired = cupy.empty((len(own) // LINE_BITS, count, LINE), np.uint8)
            for chunk in batches(len(own), size):
                lines, first = self._viewer.lines(views, own[chunk]), 0
                for bank, matcher in zip(used, matchers, strict=True):
                    matcher.fill(lines[bank.view], fired, chunk.start // WORD_IMAGES, first)
                    first += len(bank)
            yield from fired

    def class_sums(self, fired: Array, weights: Array) -> Array:
        count, classes = weights.shape
        sums = cupy.zeros((LINE_BITS, classes), np.int32)
        shares = -(-count // SHARE_CLAUSES)
        self._class_sums(shares * sums.size, (fired, cupy.ascontiguousarray(weights), sums), count, classes)
        return sums

    def clause_sums(self, fired: Array, values: Array) -> Array:
        sums = cupy.empty((len(fired), values.shape[1]), np.int32)
        self._clause_sums(sums.size, (fired, cupy.ascontiguousarray(values), sums), values.shape[1])
        return sums

    def judge(self, banks: Banks, variations: Variations) -> Judge:
        return GpuJudge(self._viewer, banks, variations)
