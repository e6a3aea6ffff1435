"""One Tsetlin machine while it learns: its automata and weights, whichever kernel updates them."""

from typing import Protocol

import numpy as np

from clausewright import Geometry
from clausewright.arrays import Images, Integers
from clausewright.parallel import Progress
from clausewright.simd import aligned_zeros
from clausewright.views import View

from .augmentation import Variations
from .layout import Layout
from .randomness import Epoch, coin_pool, draw_epoch
from .rule import Rule

SLICES = 8


class Machine:
    """Class k owns clauses k · clauses_per_class onwards; the first half of them are positive."""

    def __init__(self, geometry: Geometry, rule: Rule, classes: int, seed: int) -> None:
        self.geometry, self.rule, self.classes, self.seed = geometry, rule, classes, seed
        self.layout = Layout(geometry)
        self.clause_count = classes * rule.clauses_per_class
        self.most_literals = rule.most_literals(geometry.literals)
        self.coins = coin_pool(seed, rule.s, self.layout.words)
        self.automata = aligned_zeros((self.clause_count, SLICES, self.layout.words), np.uint32)
        self.automata[:, :-1] = self.layout.literal_mask  # state 127
        self.weights = np.tile(np.repeat(np.array([1, -1], np.int32), rule.clauses_per_class // 2), classes)

    def draw_epoch(self, number: int, labels: Integers) -> Epoch:
        return draw_epoch(self.seed, number, labels, self.classes, self.clause_count, self.rule.drop)


class Learner(Protocol):
    """A kernel that is bound to one machine and its packed training images."""

    def look_at(self, view: View, images: Images, variations: Variations) -> None:
        """Replaces the packed images with `variations` of `images`, which do not change from call to call."""

    def learn(self, epoch: Epoch, progress: Progress) -> None:
        """Runs one epoch, after which the machine's arrays are up to date."""
