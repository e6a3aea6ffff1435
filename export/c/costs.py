"""The flash, RAM and instructions that a plan takes on a Cortex-M, from above.

Tables and the workspace are counted. Code, stack and instructions are so much for each thing in the plan; the rates
were read from GCC 12 at -O2, and `benchmarks/c_microcontrollers.py` holds them against the linker and the emulator.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .capture import CameraInput
from .clauses import FlatClauses, SlidingClauses
from .plan import ClauseCode, CPlan
from .source import utf8
from .tables import WORD_BITS, aligned, ceiling


class Work(NamedTuple):
    """Some code: how long it is, how many instructions of it an image runs, and its stack frame in words."""

    length: float
    instructions: float
    frame: int = 0


_BYTES_PER_INSTRUCTION = 3.4
_FIRMWARE = Work(200, 200, 64)  # start-up, and what the compiler's own library may add
_THUMB1_LENGTH, _THUMB1_INSTRUCTIONS = 1.3, 1.8  # times as much, with half the registers and no shifted operands
# How soon a clause ends depends on the image. Both of these are higher than in the trained models that we measured.
_FIRING = 0.5  # the share of the clauses that fire
_SURVIVAL = 0.8  # the chance that some of a word's patches pass one more literal


def estimate(plan: CPlan, *, thumb2: bool) -> tuple[int, int, int]:
    """Flash and RAM in bytes, and instructions an image."""
    model, parts = plan.model, [*_capture(plan), *_views(plan), *_machines(plan)]
    parts.append(Work(40, 20 * model.classes))
    length = _FIRMWARE.length + sum(part.length for part in parts)
    instructions = _FIRMWARE.instructions + sum(part.instructions for part in parts)
    names = sum(4 + aligned(len(utf8(name)) + 1) for name in model.class_names)
    if not thumb2:
        length, instructions = length * _THUMB1_LENGTH, instructions * _THUMB1_INSTRUCTIONS
    flash = names + sum(table.size for table in plan.tables.values()) + length * _BYTES_PER_INSTRUCTION
    buffers = sum(map(aligned, [plan.capture.held if plan.capture else plan.input_bytes, *plan.fed_bytes]))
    stack = 4 * (_FIRMWARE.frame + 2 * len(plan.views.stages) + max(part.frame for part in parts))
    return int(flash), workspace_bytes(plan) + buffers + stack, int(instructions)


def workspace_bytes(plan: CPlan) -> int:
    scratch = [sum(array.size for array in machine.scratch.values()) for machine in plan.machines.values()]
    rows = sum(stage.size for stage in plan.views.stages)
    return sum(array.size for array in plan.arrays.values()) + max([rows, *scratch])


def _capture(plan: CPlan) -> Iterator[Work]:
    if isinstance(capture := plan.capture, CameraInput):
        camera, down, across = capture.camera, capture.camera.down, capture.camera.across
        pixel = sum(2 + 2 * camera.pixel_format.pixel_bytes * (total.of != "own") for total in capture.totals)
        pixel += 2 * camera.pixel_format.pixel_bytes + 3 * (across.block > capture.most_unrolled)
        skipping, row = 6 * across.is_spread, 40 + 30 * down.is_spread
        block = down.block * (across.block * pixel + 24 + skipping) + 70
        length = 160 + row + skipping + pixel * min(across.block, capture.most_unrolled)
        yield Work(length, row * camera.frame_height + camera.height * camera.width * block, 32)
    elif capture:
        nan = 8 * capture.readings.floats
        yield Work(60 + nan, (28 + nan) * plan.arrays["image"].length + 8 * sum(map(len, capture.readings.levels)), 16)


def _views(plan: CPlan) -> Iterator[Work]:
    for body in plan.views.bodies:
        stage, values = body.stage, len(body.loads) + len(body.computed)
        pixel = 4 + 2 * len(body.loads) + 1.5 * len(stage.stored) + body.operations
        row, padding = 30 + 12 * len(body.rows), 6 + 6 * len(stage.padded)
        instructions = stage.height * (row + stage.width * pixel + stage.margin * padding) + 6 * plan.views.duration
        yield Work(row + pixel + padding, instructions, 16 + values + len(body.rows))
    for each in plan.views.comparisons:
        sheet, levels = each.sheet, len(each.levels) * each.difference.size // 4
        pixel, word = 4 + 3.5 * levels, 14 + 5 * levels
        yield Work(pixel + word, sheet.height * (sheet.width * pixel + sheet.row_words * word), 32)
    for sheet in plan.sheets.all:
        if sheet.fed is not None:
            yield Work(70, len(sheet.places) * (20 + sheet.plane_words * 16 + sheet.height * sheet.width * 12), 16)


def _machines(plan: CPlan) -> Iterator[Work]:
    for machine in plan.machines.values():
        yield _votes(machine, plan)
        yield _flat(machine) if isinstance(machine, FlatClauses) else _sliding(machine)


def _votes(machine: ClauseCode, plan: CPlan) -> Work:
    votes, classes = machine.votes, 1 if "owners" in machine.votes.tables else plan.model.classes
    one = (5 + 2 * (votes.multiplier > 1)) * (1 if plan.sum_type.size == 4 else 3)
    unrolled = classes <= votes.most_unrolled
    each_vote = 16 + classes * (one if unrolled else one + 8)
    return Work(each_vote if unrolled else 30 + one, _FIRING * len(machine.lengths) * each_vote, 48)


def _flat(machine: FlatClauses) -> Work:
    clauses, rounds = len(machine.lengths), machine.tables["round_clauses"].items
    passing = np.maximum(_SURVIVAL ** (machine.per_round * np.arange(len(rounds))), _FIRING / 2)
    test = 10 + machine.per_round * (3 if machine.in_bytes else 6)
    copying = 5 * machine.values.length + machine.planes * (12 + 10 * machine.sheet.plane_words)
    looping = 6 * clauses + 24 * len(rounds) * ceiling(clauses, machine.batch)
    return Work(90 + 2 * test, copying + test * float(rounds @ passing) + looping, 56)


def _sliding(machine: SlidingClauses) -> Work:
    tiling, (top, bottom, left, right) = machine.tiling, machine.boxes.T
    words, window, narrow = tiling.words, tiling.geometry.window_width, machine.sheet.row_words == 1
    copy = 8 + 3 * tiling.lanes + window * (4 if narrow else 28)
    copying = tiling.down * tiling.across * tiling.depth * (10 + 8 * tiling.lanes + machine.planes * copy)
    down = (bottom - 1) // tiling.rows - top // tiling.rows + 1
    across = (right - 1) // WORD_BITS - left // WORD_BITS + 1
    groups = machine.groups * tiling.across * (12 * tiling.down + (40 + 5 * words) * float(down.mean()))
    starting = down * (tiling.across * (16 if tiling.across == 1 else 36) + across * (14 + 9 * words))
    later = (_SURVIVAL**machine.leading - _SURVIVAL**machine.lengths) / (1 - _SURVIVAL)
    words_in_box = across * np.minimum(bottom - top, down * words)
    testing = np.sum(starting + 6 * (words_in_box * later + _FIRING * (machine.lengths - machine.leading)))
    length = 130 + 30 * words + 10 * tiling.lanes + (5 * window if narrow else 60)
    return Work(length, copying + groups + float(testing), 72 + 2 * tiling.lanes)
