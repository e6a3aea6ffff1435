"""Class sums on the CPU.

A batch of images is bit-sliced: each pixel of each plane becomes a few bytes that hold its bit for every image.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .arrays import Bytes, Images, Integers, Planes, Shape
from .errors import require
from .images import as_images
from .matching import SPARE_BYTES, Matcher
from .parallel import batches, thread_count, thread_map
from .products import add_sparsely, class_sums, owner_sums
from .simd import LINE, aligned_zeros, kernel
from .specialist import Specialist
from .views import StreamingView, View
from .views.program import program_for, slice_depth

_MAX_BATCH = 8 * LINE
_BATCH_BITS = 1 << 26  # large views take fewer images at a time
_FEW_IMAGES = 16  # under this many, it is quickest to visit only the clauses that fire


def slice_planes(planes: Planes) -> Bytes:
    """Up to 512 images as (height, planes, width, bytes), where image i is bit i of the bytes."""
    count, plane_count, height, width = planes.shape
    depth = slice_depth(count)
    groups = np.zeros((depth, plane_count * height * width), np.uint8)
    _pack_eights(np.ascontiguousarray(planes).view(np.uint8).reshape(count, -1), groups)
    sliced = aligned_zeros((groups.size + SPARE_BYTES,), np.uint8)[: groups.size].reshape(height, -1, width, depth)
    sliced[...] = groups.reshape(depth, plane_count, height, width).transpose(2, 1, 3, 0)
    return sliced


def slice_views(views: Sequence[View], images: Images) -> list[Bytes]:
    """`slice_planes` of each view's planes. What the streaming views have in common is computed once."""
    images = as_images(images)
    require(1 <= len(images) <= _MAX_BATCH, f"a batch has {len(images)} images; use 1 to {_MAX_BATCH}")
    return _Slicer(views, images.shape[1:]).sliced(images)


class _Slicer:
    """Checks and finds its program once, since hashing a view takes longer than computing it on one image."""

    def __init__(self, views: Sequence[View], shape: Shape) -> None:
        self._views = views
        streaming = [view for view in views if isinstance(view, StreamingView)]
        for view in streaming:
            view.check_runs_on(shape)
        self._program = program_for(tuple(view.operations for view in streaming), shape) if streaming else None

    def sliced(self, images: Images) -> list[Bytes]:
        own = self._program.sliced(images, SPARE_BYTES) if self._program else []
        return [own.pop(0) if isinstance(v, StreamingView) else slice_planes(v.planes(images)) for v in self._views]


class _Voter:
    """One specialist's clauses and weights, as the kernels take them."""

    def __init__(self, specialist: Specialist, classes: int) -> None:
        count, owners = len(specialist.clauses), specialist.owners
        self._specialist, self._matcher = specialist, Matcher(specialist.clauses)
        self._weights = np.ascontiguousarray(specialist.weights.reshape(count, -1), np.int32)
        self._first_classes = np.ascontiguousarray(np.zeros(count) if owners is None else owners, np.int32)
        self._fits_32_bits = np.abs(specialist.sum_bounds(classes)).max() < 2**31

    def add(self, sliced: Bytes, sums: Integers) -> None:
        height, planes, width, _ = sliced.shape
        if (height, width, planes) != self._specialist.clauses.geometry.shape:  # or its message is made for nothing
            self._specialist.check_view_shape((height, width, planes))
        fired = self._matcher.fired(sliced, len(sums))
        if len(sums) < _FEW_IMAGES or not self._fits_32_bits:
            add_sparsely(fired, self._weights, self._first_classes, sums)
        elif self._specialist.owners is None:
            sums += class_sums(fired, self._weights)[: len(sums)]
        else:
            sums += owner_sums(fired, self._weights, self._first_classes, sums.shape[1])[: len(sums)]


class Evaluator:
    """Computes specialists' class sums. Those with the same view share its planes."""

    def __init__(self, specialists: Sequence[Specialist], classes: int) -> None:
        self._views = list(dict.fromkeys(specialist.view for specialist in specialists))
        self._voters = [(_Voter(each, classes), self._views.index(each.view)) for each in specialists]
        self._classes = classes
        self._slicer: _Slicer | None = None
        self._most_images = min(_MAX_BATCH, _BATCH_BITS // max(each.clauses.geometry.view_bits for each in specialists))

    def batch_sums(self, images: Images, threads: int | None) -> Iterator[Integers]:
        """Yields (specialists, images, classes) for one batch after another."""
        threads = thread_count(threads)
        wanted = min(self._most_images, len(images) // threads)
        parts = batches(len(images), 1 << (max(8, wanted).bit_length() - 1))
        return thread_map(lambda batch: self._sums(images[batch]), parts, threads if len(parts) > 1 else 1)

    def _sums(self, images: Images) -> Integers:
        self._slicer = self._slicer or _Slicer(self._views, images.shape[1:])
        sliced = self._slicer.sliced(images)
        sums = np.zeros((len(self._voters), len(images), self._classes), np.int64)
        for (voter, view), own in zip(self._voters, sums, strict=True):
            voter.add(sliced[view], own)
        return sums


@kernel
def _pack_eights(bits: Bytes, groups: Bytes) -> None:
    for image in range(len(bits)):
        group, source, flag = groups[image >> 3], bits[image], np.uint8(1 << (image & 7))
        for at in range(len(source)):
            group[at] |= flag if source[at] else np.uint8(0)
