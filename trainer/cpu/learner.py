"""Runs the Numba kernel on threads."""

import heapq
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from clausewright.arrays import Images, Words
from clausewright.parallel import Progress
from clausewright.simd import LANES, LINE, aligned_zeros
from clausewright.views import View

from ..augmentation import Variations
from ..layout import CHUNK
from ..machine import Machine
from ..packing import blank_strings, pack_images
from ..randomness import Epoch
from .erasing import DEBT_SLOTS
from .kernel import refresh
from .matching import BLOCK
from .patches import plan_runs
from .structures import PIXELS_WORD, STEP_WORD, Bank, Constants, Scratch, Tables
from .teams import Team, team_size
from .tile import Tile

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
        self._fixed = Constants(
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
        self._bank = Bank(
            machine.automata,
            machine.weights,
            offsets=aligned_zeros((count, capacity), np.uint32),
            states=aligned_zeros((count, capacity), np.uint32),
            listed=np.zeros(count, np.int32),
            unlisted=np.zeros(count, np.int32),
            debts=aligned_zeros((count, DEBT_SLOTS), np.uint32),
            owed=np.zeros(count, np.int32),
        )
        refresh(0, count, True, self._fixed, self._tables, self._bank)

        step_work = rule.clauses_per_class * (layout.span_words + LANES) + 8 * layout.string_words
        self._turn_steps = max(1, _TURN_WORK // step_work)
        self._teams = [
            Team([self._scratch(tile) for _ in range(members)], rule.clauses_per_class, self._turn_steps)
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

    def look_at(self, view: View, images: Images, variations: Variations) -> None:
        if len(self._images) != len(variations):
            self._images = blank_strings(self._machine.layout, len(variations))
        pack_images(self._machine.layout, view, images, variations, self._images, self._threads)

    def learn(self, epoch: Epoch, progress: Progress) -> None:
        """Classes take short turns on the teams, the one with most left first.

        That keeps all busy to the end, and lets Ctrl-C in.
        """
        classes, count = self._machine.classes, self._fixed.clauses_per_class
        steps, starts = epoch.by_class(classes)
        waiting = sorted((-len(left), owner, left) for owner, left in enumerate(np.split(steps, starts[1:-1])))
        lock, stopped, shared = threading.Lock(), threading.Event(), (self._fixed, self._tables, self._bank)
        turn = self._turn_steps
        if 1 < len(self._teams) < classes:
            turn = min(turn, 1 + max(turn, len(steps) // classes) // _TURNS_A_CLASS)

        def work(team: Team) -> None:
            with closing(team):
                while not stopped.is_set():
                    with lock:
                        if not waiting:
                            return
                        _, owner, left = heapq.heappop(waiting)
                    taken = team.walk(owner * count, left[:turn], self._images, epoch.active, *shared)
                    if taken == len(left):
                        refresh(owner * count, count, False, *shared)
                    with lock:
                        if taken < len(left):
                            heapq.heappush(waiting, (taken - len(left), owner, left[taken:]))
                        progress(int((left[:taken, 0] & 1).sum()))

        if len(self._teams) == 1:
            work(self._teams[0])
            return
        with ThreadPoolExecutor(len(self._teams)) as pool:
            try:
                list(pool.map(work, self._teams))
            finally:
                stopped.set()
