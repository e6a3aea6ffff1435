"""Lays out the graph of some streaming views as tables for the CPU's kernel."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..arrays import Bytes, Images, Planes, Shape
from ..parallel import batches
from ..simd import LINE, aligned_zeros
from .declaration import output_shape, trace
from .graph import Graph, Map, Step, fits
from .kernels import Table, run_tables, unslice
from .lanes import LANES
from .operations import MAX_TAPS, Operations

_SCRATCH_NUMBERS = 1 << 24  # large maps take fewer images at a time
_STAGGER = 96  # keeps maps that are read together out of each other's cache sets

Row = dict[str, int]


class Program:
    """Computes `views` on images of one shape. It is thread-safe."""

    def __init__(self, views: Sequence[Operations], shape: Shape) -> None:
        self._size, self._graph = shape[:2], Graph(shape[2])
        self._shapes: list[Shape] = []
        self._targets = [0]
        self._planes: dict[Map, list[Row]] = defaultdict(list)
        for operations in views:
            self._add_view(operations, shape)
        self._order = self._graph.order(list(self._planes))
        self._tables: dict[int, tuple[tuple[Table, ...], int]] = {}
        self._numbers_an_image = self._lay_out(1)[1]
        self._most_terms = max([LANES, *(len(self._graph.steps[result].terms) for result in self._order)])

    def sliced(self, images: Images, spare_bytes: int = 0) -> list[Bytes]:
        """For each view, (height, planes, width, bytes), where image i is bit i of the bytes."""
        depth = slice_depth(len(images))
        lanes = LANES if len(images) > 16 else 8 if len(images) > 1 else 1
        while lanes > 1 and lanes * self._numbers_an_image > _SCRATCH_NUMBERS:
            lanes //= 8
        tables, numbers = self._lay_out(lanes)
        scratch = np.empty(numbers + LINE, np.int16)
        scratch = scratch[-scratch.ctypes.data % LINE // 2 :] if lanes > 1 else scratch
        sliced = aligned_zeros((self._targets[-1] * depth + spare_bytes,), np.uint8)
        rows = np.ascontiguousarray(images).reshape(len(images), -1).view()
        rows.flags.writeable = False  # or the kernel would be compiled once more for images that are read-only
        run_tables(rows, *tables, lanes, np.empty(self._most_terms, np.int64), scratch, sliced, depth)
        return [
            sliced[target * depth : (target + height * planes * width) * depth].reshape(height, planes, width, depth)
            for target, (height, width, planes) in zip(self._targets, self._shapes, strict=False)
        ]

    def planes(self, images: Images) -> Planes:
        """Those of the first view."""
        height, width, count = self._shapes[0]
        bits = np.empty((len(images), count * height * width), np.uint8)
        eights = np.empty(bits.shape[1], np.uint8)
        for batch in batches(len(images), LANES):
            unslice(self.sliced(images[batch])[0], eights, bits[batch])
        return bits.view(np.bool_).reshape(len(images), count, height, width)

    def _add_view(self, operations: Operations, shape: Shape) -> None:
        height, width, count = output_shape(operations, shape)
        for index, (source, level) in enumerate(trace(operations, self._graph)):
            assert level is not None
            self._planes[source].append(
                {
                    "level": level,
                    "needs_32_bits": source.wide or not fits([level], 16),
                    "height": height,
                    "width": width,
                    "target": self._targets[-1] + index * width,
                    "pitch": count * width,
                }
            )
        self._shapes.append((height, width, count))
        self._targets.append(self._targets[-1] + _whole_lines(height * width * count))

    def _lay_out(self, lanes: int) -> tuple[tuple[Table, ...], int]:
        """The kernel's tables for chunks of `lanes` images, and the length of its scratch array."""
        if lanes not in self._tables:
            places, numbers = self._place_maps(lanes)
            steps: list[Row] = []
            terms: list[Row] = []
            planes: list[Row] = []
            for result in (*self._graph.pixels, *self._order):
                step = self._graph.steps.get(result)
                row = {"first_term": len(terms), "first_plane": len(planes), "padded_row": numbers, **places[result]}
                for weight, source, down, right in step.terms if step else ():
                    terms.append({"weight": weight, "down": down, "right": right, **places[source]})
                planes += [plane | places[result] for plane in self._planes.get(result, ())]
                row |= {"stop_term": len(terms), "stop_plane": len(planes)}
                steps.append(row | (self._describe(step, result) if step else {}))
            origins = [places[channel]["place"] for channel in self._graph.pixels]
            pixels = np.add.outer(np.arange(self._size[0] * self._size[1]) * lanes, origins).ravel()
            tables = pixels, _table(steps, _STEP), _table(terms, _TERM), _table(planes, _PLANE)
            self._tables[lanes] = tables, numbers + 2 * (self._size[1] + MAX_TAPS) * lanes + LANES
        return self._tables[lanes]

    def _place_maps(self, lanes: int) -> tuple[dict[Map, Row], int]:
        """A map takes the place of the latest one of its size that is needed no more, which is in the cache."""
        last_uses = self._graph.last_uses(self._order)
        places: dict[Map, Row] = {}
        free: dict[int, list[int]] = defaultdict(list)
        end = 0

        def length(each: Map) -> int:
            height, width = each.size(*self._size)
            return _whole_lines(height * width * lanes + LANES << each.wide) + _STAGGER

        for result in (*self._graph.pixels, *self._order):
            if not free[length(result)]:
                free[length(result)].append(end)
                end += length(result)
            places[result] = {"place": free[length(result)].pop(), "wide": result.wide}
            if result in self._graph.steps:
                for spent in (*self._graph.steps[result].sources, result):
                    if last_uses.get(spent, result) == result:
                        free[length(spent)].append(places[spent]["place"])
        return places, end

    def _describe(self, step: Step, result: Map) -> Row:
        (height, width), source = result.size(*self._size), step.terms[0].source.size(*self._size)
        if step.stride == 1 and not any(term.down or term.right for term in step.terms):
            height, width = source = 1, height * width
        wide = step.needs_32_bits(result)
        return {
            "fold": step.fold,
            "start": step.start,
            "stride": step.stride,
            "shift": min(step.shift, 31 if wide else 15),
            "needs_32_bits": wide,
            "height": height,
            "width": width,
            "source_height": source[0],
            "source_width": source[1],
            "margin": max(abs(term.right) for term in step.terms) if step.stride == 1 else 0,
        }


@lru_cache(maxsize=32)
def program_for(views: tuple[Operations, ...], shape: Shape) -> Program:
    return Program(views, shape)


def slice_depth(images: int) -> int:
    """The bytes that hold a bit of each image: a power of two, so that pixels tile a vector."""
    return 1 << ((images - 1) // 8).bit_length()


def _whole_lines(count: int) -> int:
    return count + -count % LINE


def _record(fields: str) -> np.dtype[np.void]:
    return np.dtype([(field, np.int64) for field in fields.split()])


def _table(rows: Sequence[Row], record: np.dtype[np.void]) -> Table:
    """A field that a row lacks is 0. So an image's channel is a step of no height, which only gives planes."""
    return np.array([tuple(row.get(field, 0) for field in record.names or ()) for row in rows], record)


_TERM = _record("place wide weight down right")
_PLANE = _record("place wide needs_32_bits level height width target pitch")
_STEP = _record(
    "place wide needs_32_bits fold start stride shift height width source_height source_width margin padded_row "
    "first_term stop_term first_plane stop_plane"
)
