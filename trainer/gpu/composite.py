"""A frozen model's class sums on a GPU."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import cupy
import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite, Specialist
from clausewright.arrays import Integers
from clausewright.parallel import Progress, batches, no_progress, thread_count
from clausewright.simd import LINE
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from .chunks import bytes_per_image, chunk_images
from .launching import BitKernel, upload, using
from .matching import GpuMatcher
from .program import SHARE_CLAUSES
from .viewer import Viewer, free_bytes

_MOST_WORK = 1 << 38  # clauses × patches × images in a chunk, so that a launch takes a fraction of a second


class _Voter:
    """One specialist, on the current GPU."""

    def __init__(self, specialist: Specialist) -> None:
        self._specialist, self._add_votes = specialist, BitKernel("add_votes")
        self._matcher, count = GpuMatcher(BitKernel("match"), specialist.clauses), len(specialist.clauses)
        tables = (
            specialist.weights.reshape(count, -1),
            np.zeros(count) if specialist.owners is None else specialist.owners,
        )
        self._weights, self._first_classes = (upload(table.astype(np.int32)) for table in tables)

    def add(self, lines: Array, sums: Array) -> None:
        (planes, height, width, _), (images, classes), (clauses, columns) = lines.shape, sums.shape, self._weights.shape
        self._specialist.check_view_shape((height, width, planes))
        fired = cupy.empty((-(-images // LINE_BITS), clauses, LINE), np.uint8)
        self._matcher.fill(lines, fired)
        arrays = fired, self._weights, self._first_classes, sums
        self._add_votes(images * columns * -(-clauses // SHARE_CLAUSES), arrays, images, clauses, columns, classes)


@dataclass(frozen=True, eq=False)
class GpuComposite(Composite):
    """Streaming views run on the GPU. Host views, and a capture, stay on the host's threads."""

    gpu: int = field(kw_only=True)

    def batch_sums(
        self, images: ArrayLike, *, threads: int | None = None, progress: Progress = no_progress
    ) -> Iterator[Integers]:
        pixels, threads = self.check_images(images), thread_count(threads)
        views = list(dict.fromkeys(specialist.view for specialist in self.specialists))
        with using(self.gpu):
            voters = self._voters
        for chunk in batches(len(pixels), self._chunk_images(bytes_per_image(views, self.image_shape))):
            with using(self.gpu):  # and not across a `yield`, or the caller's own work would move to this GPU
                lines = Viewer(pixels[chunk], threads).plain_lines(views)
                sums = cupy.zeros((len(voters), chunk.stop - chunk.start, self.classes), np.int64)
                for voter, specialist, own in zip(voters, self.specialists, sums, strict=True):
                    voter.add(lines[specialist.view], own)
                result = sums.get()
            progress(result.shape[1])
            yield result

    @cached_property
    def _voters(self) -> list[_Voter]:
        return [_Voter(specialist) for specialist in self.specialists]

    def _chunk_images(self, view_bytes: int) -> int:
        clauses = [specialist.clauses for specialist in self.specialists]
        own_bytes = max(map(len, clauses)) // 8 + 16 * len(clauses) * self.classes  # two chunks' sums exist at a time
        work = max(len(each) * each.geometry.patch_rows * each.geometry.patch_columns for each in clauses)
        return min(chunk_images(view_bytes + own_bytes, free_bytes(self.gpu)), max(LINE_BITS, _MOST_WORK // work))
