"""Runs the Numba kernel on threads, and packs the images that it reads."""

import heapq
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from clausewright.arrays import Bytes, Images, Words
from clausewright.bit_matrix import LINE_BITS, transpose_lines
from clausewright.inference import slice_views
from clausewright.parallel import Progress, batches, thread_map
from clausewright.simd import LANES, LINE, aligned_zeros
from clausewright.views import View

from ..augmentation import Transforms, transform_images
from ..machine import CHUNK, Machine, MemoryLayout
from ..randomness import Epoch
from .barrier import MOST_MEMBERS, SPINS_A_MILLISECOND
from .feedback import DEFERRED_SLOTS
from .kernel import refresh, train_steps
from .matching import BLOCK, Tile, plan_runs
from .structures import PIXELS_WORD, STEP_WORD, ClauseStore, Constants, Scratch, Tables

_BARRIER_CLAUSES = 150  # a barrier, with its wait, takes as long as a step of this many clauses
_TURN_MILLISECONDS = 100  # roughly

_BATCH_BITS = 1 << 25

_TURN_WORK = 1 << 27  # words touched between returns to Python: a fraction of a second
_TURNS_A_CLASS = 8  # in a short epoch, so that the last classes leave few threads idle


class CpuLearner:
    def __init__(self, machine: Machine, images: Words, threads: int) -> None:
        layout, geometry, rule = machine.layout, machine.geometry, machine.rule
        self._machine, self._images, self._threads = machine, images, threads

        members = team_size(threads, machine.classes, rule.clauses_per_class)
        tile = Tile(layout, rule.clauses_per_class // members)
        coins = np.pad(machine.coins, (0, layout.words))
        self._tables = Tables(layout.literal_mask, tile.offsets, tile.copies, coins, *plan_runs(layout))
        self._constants = Constants(
            rule.clauses_per_class,
            rule.T,
            rule.weighted,
            rule.boosted,
            machine.most_literals,
            geometry.width,
            geometry.planes,
            geometry.patch_rows,
            geometry.patch_columns,
            layout.feature_words,
            span_bytes=-(-layout.span_bits // 8),
            copy_words=tile.copy_words,
            patches=tile.patches,
            no_coins=32 * len(machine.coins),
        )
        # With an odd number of lines in a row, the lists spread over all of a cache's sets.
        count, capacity = machine.clause_count, layout.list_capacity(machine.most_literals) + LANES
        self._clauses = ClauseStore(
            machine.automata,
            machine.weights,
            offsets=aligned_zeros((count, capacity), np.uint32),
            states=aligned_zeros((count, capacity), np.uint32),
            listed=np.zeros(count, np.int32),
            unlisted=np.zeros(count, np.int32),
            deferred=aligned_zeros((count, DEFERRED_SLOTS), np.uint32),
            pending=np.zeros(count, np.int32),
        )
        refresh(0, count, True, self._constants, self._tables, self._clauses)

        step_work = rule.clauses_per_class * (layout.span_words + LANES) + 8 * layout.string_words
        self._turn_steps = max(1, _TURN_WORK // step_work)
        self._teams = [
            _Team([self._scratch(tile) for _ in range(members)], rule.clauses_per_class, self._turn_steps)
            for _ in range(min(threads // members, machine.classes))
        ]

    def _scratch(self, tile: Tile) -> Scratch:
        layout, count = self._machine.layout, self._machine.rule.clauses_per_class
        source = aligned_zeros((PIXELS_WORD + layout.string_words + 2 * LANES,), np.uint32)
        source[:STEP_WORD] = ~np.uint32(0)
        return Scratch(
            tile.blank(),
            source,
            partial_matches=aligned_zeros((BLOCK, CHUNK), np.uint32),
            survivors=aligned_zeros((BLOCK,), np.int32),
            span=aligned_zeros((layout.span_words,), np.uint32),
            truth=aligned_zeros((layout.words,), np.uint32),
            fired=aligned_zeros((2, count + LINE), np.bool_),
            actions=aligned_zeros((count + LINE,), np.uint8),
            erased=aligned_zeros((count + LINE,), np.uint32),
            raised=aligned_zeros((count + LINE,), np.uint32),
            draws=aligned_zeros((count + LINE,), np.uint32),
        )

    def set_images(self, view: View, images: Images, transforms: Transforms) -> None:
        if len(self._images) != len(transforms):
            self._images = blank_strings(self._machine.layout, len(transforms))
        _pack_images(self._machine.layout, view, images, transforms, self._images, self._threads)

    def learn(self, epoch: Epoch, progress: Progress) -> None:
        """Classes take short turns on the teams, the one with most left first.

        That keeps all busy to the end, and lets Ctrl-C in.
        """
        classes, count = self._machine.classes, self._constants.clauses_per_class
        steps, starts = epoch.by_class(classes)
        waiting = sorted((-len(left), owner, left) for owner, left in enumerate(np.split(steps, starts[1:-1])))
        lock, stopped, shared = threading.Lock(), threading.Event(), (self._constants, self._tables, self._clauses)
        turn = self._turn_steps
        if 1 < len(self._teams) < classes:
            turn = min(turn, 1 + max(turn, len(steps) // classes) // _TURNS_A_CLASS)

        def work(team: "_Team") -> None:
            with closing(team):
                while not stopped.is_set():
                    with lock:
                        if not waiting:
                            return
                        _, owner, left = heapq.heappop(waiting)
                    taken = team.train(owner * count, left[:turn], self._images, epoch.active, *shared)
                    if taken == len(left):
                        refresh(owner * count, count, False, *shared)
                    with lock:
                        if taken < len(left):
                            heapq.heappush(waiting, (taken - len(left), owner, left[taken:]))
                        progress(int((left[:taken, 0] & 1).sum()))

        if len(self._teams) == 1:
            work(self._teams[0])
            return
        with ThreadPoolExecutor(len(self._teams)) as executor:
            try:
                list(executor.map(work, self._teams))
            finally:
                stopped.set()


def team_size(threads: int, classes: int, clauses_per_class: int) -> int:
    """Returns the number of threads for one class that should finish an epoch soonest."""

    def speed(members: int) -> float:
        return min(classes, threads // members) / (clauses_per_class / members + _BARRIER_CLAUSES * (members > 1))

    return max(range(1, min(threads, MOST_MEMBERS) + 1), key=speed)


class _Team:
    """Threads that share one class's clauses, where there are more threads than classes.

    They spin at the barrier, which pays only while each has a core, so the barrier times out if one is late. While it
    keeps timing out, the class trains on one thread, for longer each time.
    """

    def __init__(self, scratches: list[Scratch], clauses_per_class: int, turn_steps: int) -> None:
        self._scratches, self._clauses = scratches, clauses_per_class
        self._helpers: ThreadPoolExecutor | None = None
        self._worthwhile_steps = -(-turn_steps // 16)
        self._timeout = SPINS_A_MILLISECOND * (1 + _TURN_MILLISECONDS // turn_steps)
        self._penalty = self._steps_alone = 0

    def train(self, first: int, steps: Words, *shared: object) -> int:
        """Takes some of `steps` with the class whose clauses start at `first`, and gives how many."""
        if self._steps_alone or len(self._scratches) == 1:
            taken = self._train(1, first, steps[: self._steps_alone or None], shared)
            self._steps_alone = max(0, self._steps_alone - taken)
            return taken
        taken = self._train(len(self._scratches), first, steps, shared)
        if taken < min(len(steps), self._worthwhile_steps):
            self._steps_alone, self._penalty = self._penalty, 2 * self._penalty + self._worthwhile_steps
        else:
            self._penalty //= 4
        return taken

    def close(self) -> None:
        """Ends the helpers' threads, until the next `train`."""
        if self._helpers:
            self._helpers.shutdown()
            self._helpers = None

    def _train(self, members: int, first: int, steps: Words, shared: tuple[object, ...]) -> int:
        barriers, half = np.zeros(len(steps), np.int64), self._clauses // 2

        def train_share(member: int) -> int:
            # The positive and the negative clauses get different feedback, so each member has some of both.
            start, end = half * member // members, half * (member + 1) // members
            share = np.array([[first + start, end - start], [first + half + start, end - start]])
            return train_steps(share, barriers, members, self._timeout, steps, *shared, self._scratches[member])

        self._helpers = self._helpers or ThreadPoolExecutor(len(self._scratches))
        others = self._helpers.map(train_share, range(1, members))
        return min([train_share(0), *others])


def blank_strings(layout: MemoryLayout, count: int) -> Words:
    return aligned_zeros((count, 2, layout.string_words), np.uint32)


def pack_sliced(sliced: Bytes, packed: Words) -> None:
    """Fills `packed`, from `blank_strings`, with a batch from `slice_planes`."""
    height, planes, width, _ = sliced.shape
    lines = np.arange(height * planes * width).reshape(height, planes, width)
    for string, axes in enumerate([(1, 0, 2), (0, 2, 1)]):
        transpose_lines(sliced, lines.transpose(axes).ravel(), packed[:, string])


def _pack_images(
    layout: MemoryLayout, view: View, images: Images, transforms: Transforms, packed: Words, threads: int
) -> None:
    """Fills `packed` with each of the `transforms` of `images`, through `view`."""
    size = min(LINE_BITS, max(8, _BATCH_BITS // layout.geometry.view_bits))

    def pack(batch: slice) -> None:
        pack_sliced(slice_views([view], transform_images(images, transforms[batch]))[0], packed[batch])

    list(thread_map(pack, batches(len(transforms), size), threads))
