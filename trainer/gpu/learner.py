"""Runs the CUDA kernel through CuPy."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass
from weakref import WeakSet

import cupy
import numpy as np

from clausewright.arrays import Images, Words
from clausewright.parallel import Progress, batches
from clausewright.views import View

from ..augmentation import Transforms
from ..machine import Machine
from ..randomness import Epoch
from . import program
from .inference import ViewEncoder
from .launch import BitKernel, resident_blocks, using

_LAUNCH_SECONDS = 0.25  # well inside a display's watchdog, and quick enough for Ctrl-C
_FIRST_LAUNCH_STEPS = 8
_BUSY = 0.75  # about so many of a GPU's jobs have a launch to make, while the host works for the others
_WARPS = program.TRAIN_THREADS // 32

_learners: dict[int, "WeakSet[GpuLearner]"] = defaultdict(WeakSet)
"""Those that share each GPU."""


@dataclass(frozen=True)
class Launch:
    teams: int
    team_size: int
    threads: int

    @property
    def blocks(self) -> int:
        return self.teams * self.team_size


def plan_launch(classes: int, clauses_per_class: int, resident_blocks: int, cooperative: bool) -> Launch:
    """Blocks wait for each other only where a cooperative launch can hold all of them on the device."""
    useful = -(-clauses_per_class // _WARPS)
    team_size = max(1, min(useful, resident_blocks // classes)) if cooperative else 1
    warps = min(_WARPS, -(-clauses_per_class // team_size))
    return Launch(min(classes, resident_blocks), team_size, 32 * warps)


class GpuLearner:
    def __init__(self, machine: Machine, images: Words, threads: int, gpu: int) -> None:
        layout, count = machine.layout, machine.clause_count
        self._machine, self._gpu = machine, gpu
        self._threads, self._launch_steps = threads, _FIRST_LAUNCH_STEPS
        self._encoder: ViewEncoder | None = None
        capacity = layout.list_capacity(machine.most_literals)
        source = program.source(layout, capacity)
        with using(gpu):
            self._alone = cupy.RawKernel(source, "train_steps")
            self._in_teams = cupy.RawKernel(
                source, "train_steps", enable_cooperative_groups=True
            )  # compiled if it is used
            self._resident = resident_blocks(self._alone, program.TRAIN_THREADS)
            self._cooperative = bool(cupy.cuda.Device().attributes["CooperativeLaunch"])

            self._images, self._pack_strings = cupy.asarray(images), BitKernel("pack_strings")
            tables = machine.coins, layout.literal_offsets().astype(np.uint32), layout.blank_tile()
            self._tables = [cupy.asarray(table) for table in tables]
            self._automata, self._weights = cupy.asarray(machine.automata), cupy.asarray(machine.weights)
            self._derived = [
                cupy.empty((count, capacity), np.uint32),  # lists
                cupy.empty(count, np.int32),  # sizes
                cupy.empty(count, np.bool_),  # fired
            ]
            spilled = 1 if program.tile_is_shared(layout) else self._resident * layout.tile_words
            self._spilled_tiles = cupy.empty(spilled, np.uint32)
        _learners[gpu].add(self)

    def set_images(self, view: View, images: Images, transforms: Transforms) -> None:
        string_words = self._machine.layout.string_words
        with using(self._gpu) as stream:
            if self._encoder is None or self._encoder.images is not images:
                self._encoder = ViewEncoder(images, self._threads)
            if len(self._images) != len(transforms):
                self._images = cupy.empty((len(transforms), 2, string_words), np.uint32)
            for chunk in batches(len(transforms), self._encoder.chunk_images([view])):
                lines, strings = self._encoder.lines([view], transforms[chunk])[view], self._images[chunk]
                planes, height, width, line_bytes = lines.shape
                sizes = len(strings), line_bytes // 4, planes, height * width, string_words
                self._pack_strings(strings.size, (lines, strings), *sizes)
            stream.synchronize()  # so that `learn` times only its own launches

    def learn(self, epoch: Epoch, progress: Progress) -> None:
        machine, rule = self._machine, self._machine.rule
        steps, starts = epoch.by_class(machine.classes)
        lengths = np.diff(starts)
        settings = rule.clauses_per_class, rule.T, rule.weighted, rule.boosted, machine.most_literals
        with using(self._gpu) as stream:
            arrays = (
                self._images,
                cupy.asarray(steps),
                cupy.asarray(starts.astype(np.int64)),
                cupy.asarray(epoch.active),
                *self._tables,
                self._automata,
                self._weights,
                *self._derived,
                cupy.zeros(len(steps), np.uint64),  # tallies
                self._spilled_tiles,
            )
            skip = reported = 0
            while skip < lengths.max():
                count, started = min(self._launch_steps, int(lengths.max()) - skip), time.perf_counter()
                launch = self._plan_launch()
                kernel = self._in_teams if launch.team_size > 1 else self._alone
                integers = map(np.int32, (machine.classes, *settings, launch.team_size, skip, count))
                kernel((launch.blocks,), (launch.threads,), (*arrays, *integers))
                stream.synchronize()
                fitting = int(count * _LAUNCH_SECONDS / (time.perf_counter() - started))
                self._launch_steps = max(1, min(fitting, 8 * self._launch_steps, len(steps)))
                skip += count
                done = int(np.minimum(lengths, skip).sum()) // 2  # an image is two steps
                progress(done - reported)
                reported = done
            self._automata.get(out=machine.automata)
            self._weights.get(out=machine.weights)

    def _plan_launch(self) -> Launch:
        """Takes an even share of the GPU, which grows as other jobs end. The result does not depend on it."""
        machine = self._machine
        busy = math.ceil(_BUSY * len(_learners[self._gpu]))
        share = max(min(machine.classes, self._resident), self._resident // busy)
        return plan_launch(machine.classes, machine.rule.clauses_per_class, share, self._cooperative)
