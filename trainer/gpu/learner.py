"""Runs the CUDA kernel through CuPy."""

import time
from dataclasses import dataclass

import cupy
import numpy as np

from clausewright.arrays import Images, Words
from clausewright.parallel import Progress, batches
from clausewright.views import View

from ..augmentation import Variations
from ..machine import Machine
from ..randomness import Epoch
from . import program
from .launching import BitKernel, resident_blocks
from .viewer import Viewer

_LAUNCH_SECONDS = 0.25  # well inside a display's watchdog, and quick enough for Ctrl-C
_FIRST_LAUNCH_STEPS = 8
_WARPS = program.MAX_THREADS // 32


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
        layout, rule, count = machine.layout, machine.rule, machine.clause_count
        self._machine, self._device = machine, cupy.cuda.Device(gpu)
        self._threads, self._launch_steps = threads, _FIRST_LAUNCH_STEPS
        self._viewer: Viewer | None = None
        capacity = layout.list_capacity(machine.most_literals)
        source = program.source(layout, capacity)
        with self._device:
            self._kernel = cupy.RawKernel(source, "walk")
            resident = resident_blocks(self._kernel, program.MAX_THREADS)
            self._launch = plan_launch(
                machine.classes, rule.clauses_per_class, resident, bool(self._device.attributes["CooperativeLaunch"])
            )
            if self._launch.team_size > 1:
                self._kernel = cupy.RawKernel(source, "walk", enable_cooperative_groups=True)

            self._images, self._pack_strings = cupy.asarray(images), BitKernel("pack_strings")
            tables = machine.coins, layout.literal_offsets().astype(np.uint32), layout.blank_tile()
            self._tables = [cupy.asarray(table) for table in tables]
            self._automata, self._weights = cupy.asarray(machine.automata), cupy.asarray(machine.weights)
            self._derived = [
                cupy.empty((count, capacity), np.uint32),  # lists
                cupy.empty(count, np.int32),  # sizes
                cupy.empty(count, np.bool_),  # fired
            ]
            spilled = 1 if program.tile_is_shared(layout) else self._launch.blocks * layout.tile_words
            self._spilled_tiles = cupy.empty(spilled, np.uint32)

    def look_at(self, view: View, images: Images, variations: Variations) -> None:
        string_words = self._machine.layout.string_words
        with self._device:
            if self._viewer is None or self._viewer.images is not images:
                self._viewer = Viewer(images, self._threads)
            if len(self._images) != len(variations):
                self._images = cupy.empty((len(variations), 2, string_words), np.uint32)
            for chunk in batches(len(variations), self._viewer.chunk_images([view])):
                lines, strings = self._viewer.lines([view], variations[chunk])[view], self._images[chunk]
                planes, height, width, line_bytes = lines.shape
                sizes = len(strings), line_bytes // 4, planes, height * width, string_words
                self._pack_strings(strings.size, (lines, strings), *sizes)
            self._device.synchronize()  # so that `learn` times only its own launches

    def learn(self, epoch: Epoch, progress: Progress) -> None:
        machine, rule, launch = self._machine, self._machine.rule, self._launch
        steps, starts = epoch.by_class(machine.classes)
        lengths = np.diff(starts)
        settings = rule.clauses_per_class, rule.T, rule.weighted, rule.boosted, machine.most_literals
        with self._device:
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
                integers = map(np.int32, (machine.classes, *settings, launch.team_size, skip, count))
                self._kernel((launch.blocks,), (launch.threads,), (*arrays, *integers))
                self._device.synchronize()
                fitting = int(count * _LAUNCH_SECONDS / (time.perf_counter() - started))
                self._launch_steps = max(1, min(fitting, 8 * self._launch_steps, len(steps)))
                skip += count
                done = int(np.minimum(lengths, skip).sum()) // 2  # an image is two steps
                progress(done - reported)
                reported = done
            self._automata.get(out=machine.automata)
            self._weights.get(out=machine.weights)
