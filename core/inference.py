"""Class sums on the CPU.

A batch of images is bit-sliced: each pixel of each plane becomes a few bytes that hold its bit for every
image. One vector AND then tests a literal on up to 512 images, or on several patches of fewer images.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .arrays import Bytes, Images, Integers, Planes
from .clauses import Clauses, decode_literals
from .errors import require
from .images import as_images
from .parallel import batches, thread_count, thread_map
from .products import class_sums
from .simd import LANES, LINE, Vector, aligned_zeros, inlined, kernel, load, splat, store
from .specialist import Specialist
from .views import StreamingView, View
from .views.program import program_for, slice_depth

_MAX_BATCH = 8 * LINE
_BATCH_BITS = 1 << 26  # large views take fewer images at a time
_RUN = 4 * LINE  # bytes of a row that one pass over a clause's literals covers
_RUN_LANES = 4 * LANES
_CLAUSE_BLOCK = 1024  # clauses that take their turn on a row while it is in the cache
_FIRST_BYTES = np.repeat(np.array([255, 0], np.uint8), _RUN)


class Matcher:
    """Finds which of `clauses` fire on which images."""

    def __init__(self, clauses: Clauses) -> None:
        geometry = clauses.geometry
        row, column, plane, negated = decode_literals(geometry, np.asarray(clauses.literals, np.int32))
        self._pixels = ((row * geometry.planes + plane) * geometry.width + column).astype(np.uint32)
        self._flips = -negated.astype(np.int32)
        self._starts = np.ascontiguousarray(clauses.starts, np.uint64)
        self._boxes = np.ascontiguousarray(clauses.boxes, np.int16)

    def fired(self, sliced: Bytes) -> Bytes:
        """(clauses, bytes) with one bit an image, for a batch from `slice_planes`."""
        fired = np.empty((len(self._boxes), sliced.shape[3]), np.uint8)
        lines = aligned_zeros((_CLAUSE_BLOCK + _RUN // LINE, LINE), np.uint8)
        _match(sliced, self._starts, self._pixels, self._flips, self._boxes, _FIRST_BYTES, lines, fired)
        return fired


def slice_planes(planes: Planes) -> Bytes:
    """Up to 512 images as (height, planes, width, bytes), where image i is bit i of the bytes."""
    count, plane_count, height, width = planes.shape
    depth = slice_depth(count)
    groups = np.zeros((depth, plane_count * height * width), np.uint8)
    _pack_eights(np.ascontiguousarray(planes).view(np.uint8).reshape(count, -1), groups)
    # The kernel reads, and masks away, up to a run past the end.
    sliced = aligned_zeros((groups.size + _RUN,), np.uint8)[: groups.size].reshape(height, -1, width, depth)
    sliced[...] = groups.reshape(depth, plane_count, height, width).transpose(2, 1, 3, 0)
    return sliced


def slice_views(views: Sequence[View], images: Images) -> list[Bytes]:
    """`slice_planes` of each view's planes. What the streaming views have in common is computed once."""
    images = as_images(images)
    require(1 <= len(images) <= _MAX_BATCH, f"a batch has {len(images)} images; use 1 to {_MAX_BATCH}")
    streaming = [view for view in views if isinstance(view, StreamingView)]
    for view in streaming:
        view.check_runs_on(images.shape[1:])
    sliced: list[Bytes] = []
    if streaming:
        program = program_for(tuple(view.operations for view in streaming), images.shape[1:])
        sliced = program.sliced(images, spare_bytes=_RUN)
    return [sliced.pop(0) if isinstance(view, StreamingView) else slice_planes(view.planes(images)) for view in views]


class Evaluator:
    """Computes specialists' class sums. Those with the same view share its planes."""

    def __init__(self, specialists: Sequence[Specialist], classes: int) -> None:
        self._specialists, self._classes = specialists, classes
        self._views = list(dict.fromkeys(specialist.view for specialist in specialists))
        self._matchers = [Matcher(specialist.clauses) for specialist in specialists]
        self._votes = [_votes(specialist) for specialist in specialists]
        # Tables of 32-bit sums repay their cost where a full batch meets a weight for every class.
        self._by_table = [
            each.owners is None and np.abs(each.sum_bounds(classes)).max() < 2**31 for each in specialists
        ]

    def batch_sums(self, images: Images, threads: int | None) -> Iterator[Integers]:
        """Yields (specialists, images, classes) for one batch after another."""
        threads = thread_count(threads)
        view_bits = max(specialist.clauses.geometry.view_bits for specialist in self._specialists)
        wanted = min(_MAX_BATCH, _BATCH_BITS // view_bits, len(images) // threads)
        size = 1 << (max(8, wanted).bit_length() - 1)
        return thread_map(lambda batch: self._sums(images[batch]), batches(len(images), size), threads)

    def _sums(self, images: Images) -> Integers:
        sliced = dict(zip(self._views, slice_views(self._views, images), strict=True))
        sums = np.zeros((len(self._specialists), self._classes, len(images)), np.int64)
        hits = np.empty(_MAX_BATCH, np.int64)
        for index, specialist in enumerate(self._specialists):
            height, planes, width, _ = sliced[specialist.view].shape
            specialist.check_view_shape((height, width, planes))
            fired = self._matchers[index].fired(sliced[specialist.view])
            if self._by_table[index] and fired.shape[1] == LINE:
                sums[index] = class_sums(fired, self._votes[index][0])[: len(images)].T
            else:
                _add_votes(fired, *self._votes[index], hits, sums[index])
        return sums.transpose(0, 2, 1)


def _votes(specialist: Specialist) -> tuple[Integers, Integers]:
    """Each clause's row of weights, and the class that the row starts at."""
    count = len(specialist.clauses)
    first_class = np.zeros(count) if specialist.owners is None else specialist.owners
    weights = specialist.weights.reshape(count, -1)
    return np.ascontiguousarray(weights, np.int32), np.ascontiguousarray(first_class, np.int32)


@kernel
def _pack_eights(bits: Bytes, groups: Bytes) -> None:
    for image in range(len(bits)):
        group, source, flag = groups[image >> 3], bits[image], np.uint8(1 << (image & 7))
        for at in range(len(source)):
            group[at] |= flag if source[at] else np.uint8(0)


@inlined
def _conjunction(
    match: Vector, sliced: Bytes, origin: int, pixels: Integers, flips: Integers, first: int, last: int
) -> Vector:
    depth = sliced.shape[3]
    for literal in range(first, last):
        match &= load(sliced, origin + pixels[literal] * depth, match) ^ flips[literal]
    return match


@kernel
def _match(
    sliced: Bytes,
    starts: Integers,
    pixels: Integers,
    flips: Integers,
    boxes: Integers,
    first_bytes: Bytes,
    lines: Bytes,
    fired: Bytes,
) -> None:
    height, planes, width, depth = sliced.shape
    line, run, spill = splat(0, LANES), splat(0, _RUN_LANES), _CLAUSE_BLOCK * LINE
    for block in range(0, len(boxes), _CLAUSE_BLOCK):
        count = min(_CLAUSE_BLOCK, len(boxes) - block)
        for slot in range(count):
            store(lines, slot * LINE, line)
        for y in range(height):
            for slot in range(count):
                clause = block + slot
                if not boxes[clause, 0] <= y < boxes[clause, 1]:
                    continue
                first, last = starts[clause], starts[clause + 1]
                at = (y * planes * width + boxes[clause, 2]) * depth
                end = (y * planes * width + boxes[clause, 3]) * depth
                runs, found = run, load(lines, slot * LINE, line)
                while end - at > LINE:
                    wanted = load(first_bytes, max(0, _RUN - (end - at)), run)
                    runs |= _conjunction(wanted, sliced, at, pixels, flips, first, last)
                    at += _RUN
                if at < end:
                    wanted = load(first_bytes, _RUN - (end - at), line)
                    found |= _conjunction(wanted, sliced, at, pixels, flips, first, last)
                store(lines, spill, runs)
                for part in range(0, _RUN, LINE):
                    found |= load(lines, spill + part, line)
                store(lines, slot * LINE, found)
        for slot in range(count):
            found = load(lines, slot * LINE, line)
            half = LINE // 2
            while half >= depth:  # the line holds several patches' bits: fold them together
                store(lines, slot * LINE, found)
                found |= load(lines, slot * LINE + half, line)
                half //= 2
            store(lines, slot * LINE, found)
            for byte in range(depth):
                fired[block + slot, byte] = lines[slot, byte]


@kernel
def _add_votes(fired: Bytes, weights: Integers, first_class: Integers, hits: Integers, sums: Integers) -> None:
    for clause in range(len(fired)):
        for byte in range(fired.shape[1]):
            eight = np.int64(fired[clause, byte])
            for bit in range(8):
                hits[8 * byte + bit] = -(eight >> bit & 1)
        for offset in range(weights.shape[1]):
            row, weight = sums[first_class[clause] + offset], np.int64(weights[clause, offset])
            for image in range(len(row)):
                row[image] += hits[image] & weight
