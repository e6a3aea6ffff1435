"""Runs a `Program`'s tables on a CPU.

A chunk's maps lie in one scratch array, each as (height, width, images). A neighbour is then a fixed distance away
however many images there are, and a row is one run of vectors. A run's last vector may go past its end: what it
spoils is written later, or is slack.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bytes, Integers
from ..simd import Vector, inlined, kernel, load, splat, store
from .graph import Fold
from .lanes import (
    LANES,
    TILE,
    at_least,
    filled,
    greatest,
    least,
    plus,
    resized,
    shifted,
    store_word,
    times,
    transpose_tile,
    zeros,
)

Table = NDArray[np.void]

_SUM, _LEAST = int(Fold.SUM), int(Fold.LEAST)


@inlined
def _take_pixels(images: Bytes, places: Integers, starts: Integers, lanes: int, scratch: Integers) -> None:
    count, size = images.shape
    if lanes == LANES and size >= TILE:
        for lane in range(LANES):
            starts[lane] = min(lane, count - 1) * size
        for offset in range(0, size, TILE):
            transpose_tile(images, starts, min(offset, size - TILE), scratch, places)
    else:
        for lane in range(count):
            image = images[lane]
            for at in range(size):
                scratch[np.uint64(places[at] + lane)] = image[at]


@inlined
def _fetch(scratch: Integers, start: int, at: int, wide: bool, like: Vector) -> Vector:
    if wide:
        return resized(load(scratch, start + 2 * at, zeros(32)), like)
    return resized(load(scratch, start + at, zeros(16)), like)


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
    start, shift, place, wide = filled(step.start, like), filled(step.shift, like), step.place, step.wide
    for at in range(0, count, LANES):
        total = start
        for index in range(len(terms)):
            term = terms[index]
            product = times(_fetch(scratch, starts[index], source + at, term.wide, like), filled(term.weight, like))
            if fold == _SUM:
                total = plus(total, product)
            else:
                total = least(total, product) if fold == _LEAST else greatest(total, product)
        total = shifted(total, shift)
        if wide:
            store(scratch, place + 2 * (target + at), resized(total, zeros(32)))
        else:
            store(scratch, place + target + at, resized(total, zeros(16)))


@inlined
def _copy(scratch: Integers, source: int, target: int, count: int) -> int:
    for at in range(0, count, LANES):
        store(scratch, target + at, load(scratch, source + at, zeros(16)))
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
    level, present = filled(plane.level, like), -1 if count == LANES else (1 << count) - 1
    place, wide, width = plane.place, plane.wide, plane.width
    for y in range(plane.height):
        at, target = y * width * lanes, (plane.target + y * plane.pitch) * depth + first // 8
        if lanes == LANES:
            for x in range(width):
                bits = at_least(_fetch(scratch, place, at + x * LANES, wide, like), level)
                if depth == 4:
                    store(sliced, target + x * depth, splat(bits & present, 1))
                else:
                    store_word(sliced, target + x * depth, bits & present)
        elif lanes == depth == 1:  # a run of bytes, which LLVM fills with vectors
            row = sliced[target : target + width]
            for start in range(0, width, LANES):
                bits, part = at_least(_fetch(scratch, place, at + start, wide, like), level), row[start:]
                for x in range(min(LANES, width - start)):
                    part[x] |= (bits >> x & 1) << first
        else:
            for start in range(0, width, LANES // lanes):
                bits = at_least(_fetch(scratch, place, at + start * lanes, wide, like), level)
                for x in range(start, min(width, start + LANES // lanes)):
                    sliced[np.uint64(target + x * depth)] |= (bits & present) << first % 8
                    bits >>= lanes


@kernel
def run_tables(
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
                _compute(step, own_terms, starts, lanes, scratch, zeros(32))
            else:
                _compute(step, own_terms, starts, lanes, scratch, zeros(16))
            for number in range(step.first_plane, step.stop_plane):
                if planes[number].needs_32_bits:
                    _compare_and_pack(planes[number], first, len(chunk), lanes, scratch, sliced, depth, zeros(32))
                else:
                    _compare_and_pack(planes[number], first, len(chunk), lanes, scratch, sliced, depth, zeros(16))


@kernel
def unslice(sliced: Bytes, eights: Bytes, planes: Bytes) -> None:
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
