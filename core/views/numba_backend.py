"""Computes streaming views on the CPU: their graph becomes tables, which one Numba kernel interprets.

A chunk's maps lie in one scratch array, each as (height, width, images). A neighbour is then a fixed distance away
however many images there are, and a row is one run of vectors. A run's last vector may go past its end: what it
spoils is written later, or is slack.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from ..arrays import Bytes, Images, Integers, Planes, Shape
from ..parallel import batches
from ..simd import LINE, Vector, aligned_zeros, inlined, kernel, load, splat, store
from .graph import Fold, Graph, Map, Step, fits
from .operations import MAX_TAPS, Operations, output_shape, trace

LANES = 64
_TILE = 16
"""Bytes of each image that `_transpose_tile` takes."""

_I8, _I32, _I64 = (ir.IntType(bits) for bits in (8, 32, 64))

Table = NDArray[np.void]

_SUM, _LEAST = int(Fold.SUM), int(Fold.LEAST)

_SCRATCH_NUMBERS = 1 << 24  # large maps take fewer images at a time
_STAGGER = 96  # keeps maps that are read together out of each other's cache sets

Row = dict[str, int]


class CompiledViews:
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
        _run_tables(rows, *tables, lanes, np.empty(self._most_terms, np.int64), scratch, sliced, depth)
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
            _unslice(self.sliced(images[batch])[0], eights, bits[batch])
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
def compile_views(views: tuple[Operations, ...], shape: Shape) -> CompiledViews:
    return CompiledViews(views, shape)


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


class _NumbersType(types.Type):
    """A vector of 64 signed numbers, of 16 or 32 bits. `simd.load` and `simd.store` move it."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"int{bits}x{LANES}")


@register_model(_NumbersType)
class _NumbersModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numbers: _NumbersType) -> None:
        super().__init__(manager, numbers, ir.VectorType(ir.IntType(numbers.bits), LANES))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(lanes))


def _broadcast(builder: Any, value: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(ir.Undefined), builder.trunc(value, vector_type.element), _I32(0))
    return _shuffle(builder, first, first, [0] * LANES)


@intrinsic(prefer_literal=True)
def _zeros(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _NumbersType(bits.literal_value)(bits), emit


@intrinsic
def _filled(_: Any, value: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], arguments[1].type)

    return like(types.int64, like), emit


@intrinsic
def _resized(_: Any, numbers: Any, like: Any) -> Any:
    """The same numbers, with as many bits as those of `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if numbers == like:
            return arguments[0]
        return (builder.sext if numbers.bits < like.bits else builder.trunc)(arguments[0], arguments[1].type)

    return like(numbers, like), emit


@intrinsic
def _at_least(_: Any, numbers: Any, levels: Any) -> Any:
    """An int64 with bit i set where lane i reaches its level."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.icmp_signed(">=", *arguments), _I64)

    return types.int64(numbers, numbers), emit


@intrinsic
def _store_word(_: Any, octets: Any, index: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(octets)(context, builder, arguments[0]).data
        builder.store(arguments[2], builder.bitcast(builder.gep(data, [arguments[1]]), _I64.as_pointer()), align=1)

    return types.void(octets, types.int64, types.int64), emit


@intrinsic
def _transpose_tile(_: Any, octets: Any, starts: Any, offset: Any, numbers: Any, places: Any) -> Any:
    """Sets `numbers[places[offset + j] + i]`, of 16 bits, to `octets[starts[i] + offset + j]`, for j below `_TILE`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: int, index: Any, pointee: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())

        def piece(lane: int) -> Any:
            start = builder.add(builder.load(address(1, _I64(lane), _I64)), arguments[2])
            return builder.load(address(0, start, ir.VectorType(_I8, _TILE)), align=1)

        def joined(first: Any, second: Any) -> Any:
            return _shuffle(builder, first, second, list(range(2 * first.type.count)))

        # A row holds a row of each of four squares. Four rounds of interleaving turn them all over.
        rows = [
            joined(joined(piece(row), piece(row + _TILE)), joined(piece(row + 2 * _TILE), piece(row + 3 * _TILE)))
            for row in range(_TILE)
        ]
        low = [lane // _TILE * _TILE + lane % _TILE // 2 + lane % 2 * LANES for lane in range(LANES)]
        halves = low, [lane + _TILE // 2 for lane in low]
        for _ in range(4):
            pairs = zip(rows[: _TILE // 2], rows[_TILE // 2 :], strict=True)
            rows = [_shuffle(builder, first, second, half) for first, second in pairs for half in halves]
        for index, row in enumerate(rows):
            place = builder.load(address(4, builder.add(arguments[2], _I64(index)), _I64))
            widened = builder.zext(row, ir.VectorType(ir.IntType(16), LANES))
            builder.store(widened, address(3, place, widened.type), align=1)

    return types.void(octets, starts, types.int64, numbers, places), emit


def _lanewise(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, arguments: instruction(builder, *arguments)

    return intrinsic(typed)


_plus = _lanewise(lambda builder, left, right: builder.add(left, right))
_times = _lanewise(lambda builder, left, right: builder.mul(left, right))
_shifted = _lanewise(lambda builder, left, right: builder.ashr(left, right))
_least = _lanewise(lambda builder, left, right: builder.select(builder.icmp_signed("<", left, right), left, right))
_greatest = _lanewise(lambda builder, left, right: builder.select(builder.icmp_signed(">", left, right), left, right))


@inlined
def _take_pixels(images: Bytes, places: Integers, starts: Integers, lanes: int, scratch: Integers) -> None:
    count, size = images.shape
    if lanes == LANES and size >= _TILE:
        for lane in range(LANES):
            starts[lane] = min(lane, count - 1) * size
        for offset in range(0, size, _TILE):
            _transpose_tile(images, starts, min(offset, size - _TILE), scratch, places)
    else:
        for lane in range(count):
            image = images[lane]
            for at in range(size):
                scratch[np.uint64(places[at] + lane)] = image[at]


@inlined
def _fetch(scratch: Integers, start: int, at: int, wide: bool, like: Vector) -> Vector:
    if wide:
        return _resized(load(scratch, start + 2 * at, _zeros(32)), like)
    return _resized(load(scratch, start + at, _zeros(16)), like)


@inlined
def _fold_run(
    step: Any,
    fold: int,
    terms: Table,
    starts: Integers,
    source: int,
    target: int,
    count: int,
    scratch: Integers,
    like: Vector,
) -> None:
    start, shift, place, wide = _filled(step.start, like), _filled(step.shift, like), step.place, step.wide
    for at in range(0, count, LANES):
        total = start
        for index in range(len(terms)):
            term = terms[index]
            product = _times(_fetch(scratch, starts[index], source + at, term.wide, like), _filled(term.weight, like))
            if fold == _SUM:
                total = _plus(total, product)
            else:
                total = _least(total, product) if fold == _LEAST else _greatest(total, product)
        total = _shifted(total, shift)
        if wide:
            store(scratch, place + 2 * (target + at), _resized(total, _zeros(32)))
        else:
            store(scratch, place + target + at, _resized(total, _zeros(16)))


@inlined
def _copy(scratch: Integers, source: int, target: int, count: int) -> int:
    for at in range(0, count, LANES):
        store(scratch, target + at, load(scratch, source + at, _zeros(16)))
    return target + count


@inlined
def _pad_row(scratch: Integers, row: int, width: int, pixel: int, margin: int, target: int) -> None:
    for _ in range(margin):
        target = _copy(scratch, row, target, pixel)
    target = _copy(scratch, row, target, width * pixel)
    for _ in range(margin):
        target = _copy(scratch, row + (width - 1) * pixel, target, pixel)


@inlined
def _compute(step: Any, terms: Table, starts: Integers, lanes: int, scratch: Integers, like: Vector) -> None:
    height, width, stride, fold, margin = step.height, step.width, step.stride, step.fold, step.margin
    run = width if stride == 1 else 1
    for y in range(height):
        padded = False
        for index in range(len(terms)):
            term = terms[index]
            pixel, row = lanes << term.wide, min(max(y * stride + term.down, 0), step.source_height - 1)
            start = term.place + row * step.source_width * pixel
            if margin and term.right:
                if not padded:
                    _pad_row(scratch, start, width, pixel, margin, step.padded_row)
                padded, start = True, step.padded_row + margin * pixel
            starts[index] = start + term.right * pixel
        for x in range(0, width, run):
            source, target = x * stride * lanes, (y * width + x) * lanes
            if fold == _SUM:  # a loop of its own, with no choice to make
                _fold_run(step, _SUM, terms, starts, source, target, run * lanes, scratch, like)
            else:
                _fold_run(step, fold, terms, starts, source, target, run * lanes, scratch, like)


@inlined
def _compare_and_pack(
    plane: Any, first: int, count: int, lanes: int, scratch: Integers, sliced: Bytes, depth: int, like: Vector
) -> None:
    level, present = _filled(plane.level, like), -1 if count == LANES else (1 << count) - 1
    place, wide, width = plane.place, plane.wide, plane.width
    for y in range(plane.height):
        at, target = y * width * lanes, (plane.target + y * plane.pitch) * depth + first // 8
        if lanes == LANES:
            for x in range(width):
                bits = _at_least(_fetch(scratch, place, at + x * LANES, wide, like), level)
                if depth == 4:
                    store(sliced, target + x * depth, splat(bits & present, 1))
                else:
                    _store_word(sliced, target + x * depth, bits & present)
        elif lanes == depth == 1:  # a run of bytes, which LLVM fills with vectors
            row = sliced[target : target + width]
            for start in range(0, width, LANES):
                bits, part = _at_least(_fetch(scratch, place, at + start, wide, like), level), row[start:]
                for x in range(min(LANES, width - start)):
                    part[x] |= (bits >> x & 1) << first
        else:
            for start in range(0, width, LANES // lanes):
                bits = _at_least(_fetch(scratch, place, at + start * lanes, wide, like), level)
                for x in range(start, min(width, start + LANES // lanes)):
                    sliced[np.uint64(target + x * depth)] |= (bits & present) << first % 8
                    bits >>= lanes


@kernel
def _run_tables(
    images: Bytes,
    places: Integers,
    steps: Table,
    terms: Table,
    planes: Table,
    lanes: int,
    starts: Integers,
    scratch: Integers,
    sliced: Bytes,
    depth: int,
) -> None:
    for first in range(0, len(images), lanes):
        chunk = images[first : first + lanes]
        _take_pixels(chunk, places, starts, lanes, scratch)
        for index in range(len(steps)):
            step = steps[index]
            own_terms = terms[step.first_term : step.stop_term]
            if step.needs_32_bits:
                _compute(step, own_terms, starts, lanes, scratch, _zeros(32))
            else:
                _compute(step, own_terms, starts, lanes, scratch, _zeros(16))
            for number in range(step.first_plane, step.stop_plane):
                if planes[number].needs_32_bits:
                    _compare_and_pack(planes[number], first, len(chunk), lanes, scratch, sliced, depth, _zeros(32))
                else:
                    _compare_and_pack(planes[number], first, len(chunk), lanes, scratch, sliced, depth, _zeros(16))


@kernel
def _unslice(sliced: Bytes, eights: Bytes, planes: Bytes) -> None:
    """From (height, planes, width, bytes) to a row of bits for each image, by (plane, row, column)."""
    height, plane_count, width, depth = sliced.shape
    for image in range(len(planes)):
        byte, bit, bits = np.uint64(image // 8), np.uint8(1 << image % 8), planes[image]
        if bit == 1:
            for plane in range(plane_count):
                for y in range(height):
                    row, source = eights[(plane * height + y) * width :], sliced[y, plane]
                    if depth == 1:
                        for x in range(width):
                            row[x] = source[x, 0]
                    else:
                        for x in range(width):
                            row[x] = source[x, byte]
        for at in range(len(bits)):
            bits[at] = eights[at] & bit != 0


_TERM = _record("place wide weight down right")
_PLANE = _record("place wide needs_32_bits level height width target pitch")
_STEP = _record(
    "place wide needs_32_bits fold start stride shift height width source_height source_width margin padded_row "
    "first_term stop_term first_plane stop_plane"
)
