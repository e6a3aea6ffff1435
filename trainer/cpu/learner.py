"""Runs the Numba kernel on threads."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from clausewright.arrays import Images, Words
from clausewright.parallel import Progress
from clausewright.simd import LINE, aligned_zeros
from clausewright.views import View

from ..augmentation import Variations
from ..layout import CHUNK
from ..machine import Machine
from ..packing import blank_strings, pack_images
from ..randomness import Epoch
from .kernel import list_all, walk
from .matching import BLOCK
from .structures import Bank, Constants, Scratch, Tables

_TURN_WORK = 1 << 27  # words touched between returns to Python: a fraction of a second


class CpuLearner:
    def __init__(self, machine: Machine, images: Words, threads: int) -> None:
        layout, geometry, rule = machine.layout, machine.geometry, machine.rule
        self._machine, self._images, self._threads = machine, images, threads

        # The tile is a copy of the planes for each shift that a literal needs, then the layout's own tile.
        offsets = layout.literal_offsets()
        shifts = np.unique(offsets & 7)[::-1]
        copy_starts = np.zeros(8, np.int64)
        copy_starts[shifts] = 8 * layout.string_words * np.arange(len(shifts))
        self._tables = Tables(
            layout.literal_mask,
            (copy_starts[offsets & 7] + (offsets >> 3)).astype(np.uint32),
            np.stack([shifts, copy_starts[shifts]], axis=1),
            machine.coins,
        )
        self._fixed = Constants(
            rule.clauses_per_class,
            rule.T,
            rule.weighted,
            rule.boosted,
            machine.most_literals,
            geometry.width,
            geometry.planes,
            geometry.window_height,
            geometry.window_width,
            geometry.patch_rows,
            geometry.patch_columns,
            layout.feature_words,
            span_bytes=-(-layout.span_bits // 8),
            patches=int(copy_starts[0]) + 4 * layout.patches_word,
        )
        lists = aligned_zeros((machine.clause_count, layout.list_capacity(machine.most_literals)), np.uint32)
        self._bank = Bank(machine.automata, machine.weights, lists, np.zeros(machine.clause_count, np.int32))
        list_all(self._fixed, self._tables, self._bank)

        step_work = rule.clauses_per_class * (layout.span_words + layout.words) + layout.string_words
        self._turn_steps = max(1, _TURN_WORK // step_work)
        self._scratches = [self._scratch(int(copy_starts[0])) for _ in range(min(threads, machine.classes))]

    def _scratch(self, copies_bytes: int) -> Scratch:
        layout, count = self._machine.layout, self._machine.rule.clauses_per_class
        tile = aligned_zeros((copies_bytes + 4 * (layout.tile_words + CHUNK),), np.uint8)
        tile[copies_bytes:][: 4 * layout.tile_words] = layout.blank_tile().view(np.uint8)
        return Scratch(
            tile,
            partial_matches=aligned_zeros((BLOCK, CHUNK), np.uint32),
            survivors=aligned_zeros((BLOCK,), np.int32),
            span=aligned_zeros((layout.span_words,), np.uint32),
            truth=aligned_zeros((layout.words,), np.uint32),
            fired=aligned_zeros((count + LINE,), np.bool_),
            actions=aligned_zeros((count + LINE,), np.uint8),
            queue=aligned_zeros((2 * count + LINE,), np.int32),
        )

    def look_at(self, view: View, images: Images, variations: Variations) -> None:
        if len(self._images) != len(variations):
            self._images = blank_strings(self._machine.layout, len(variations))
        pack_images(self._machine.layout, view, images, variations, self._images, self._threads)

    def learn(self, epoch: Epoch, progress: Progress) -> None:
        """Classes take short turns on the threads, which keeps all busy to the end and lets Ctrl-C in."""
        steps, starts = epoch.by_class(self._machine.classes)
        waiting = deque(enumerate(np.split(steps, starts[1:-1])))
        lock, stopped = threading.Lock(), threading.Event()

        def work(scratch: Scratch) -> None:
            while not stopped.is_set():
                with lock:
                    if not waiting:
                        return
                    owner, left = waiting.popleft()
                turn, left = left[: self._turn_steps], left[self._turn_steps :]
                walk(owner, turn, self._images, epoch.active, self._fixed, self._tables, self._bank, scratch)
                with lock:
                    if len(left):
                        waiting.append((owner, left))
                    progress(int((turn[:, 0] & 1).sum()))

        if len(self._scratches) == 1:
            work(self._scratches[0])
            return
        with ThreadPoolExecutor(len(self._scratches)) as pool:
            try:
                list(pool.map(work, self._scratches))
            finally:
                stopped.set()
