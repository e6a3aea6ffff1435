"""Short compressions on some of the training images, judged on others."""

from dataclasses import replace

import numpy as np

from clausewright.parallel import no_progress

from ..augmentation import UNCHANGED
from ..devices import Worker
from ..job import spread_sample
from .bank import Banks, all_weights, clause_count
from .compressor import Compressor
from .narrowing import Planes, narrowed
from .refit import ONE, Fit, calibrate, sums_of
from .schedule import Step, plan_ranking, plan_trial

_IMAGES = 24_576
_HELD_OUT = 3  # one image in so many


class Trials:
    def __init__(self, compressor: Compressor, banks: Banks, worker: Worker, seed: int) -> None:
        sample = spread_sample(compressor.train, _IMAGES)
        held = np.argsort(np.argsort(sample.labels, kind="stable")) % _HELD_OUT == 1
        learned, self._held_out = sample[~held], sample[held]
        self._compressor = replace(compressor, train=learned, feed=worker.feed(learned.images))
        self._feed, self._seed = worker.feed(self._held_out.images), seed
        self.pool = self._after(self._compressor.start(list(banks)), plan_ranking(clause_count(banks)), "ranking")
        """All of the clauses, refitted together."""

    def loss(self, planes: dict[int, Planes], size: int) -> float:
        """Of `size` clauses on these planes of the banks with these numbers."""
        held_out = self._held_out
        banks = [narrowed(self.pool.banks[number], own, held_out.image_shape[2]) for number, own in planes.items()]
        fit = self._after(replace(self.pool, banks=banks), plan_trial(size, self._compressor.recipe), "trial")
        plain = UNCHANGED.draw(np.arange(len(held_out)), held_out.image_shape)
        sums = sums_of(fit.banks, all_weights(fit.banks) * ONE, self._feed, plain)
        return float(calibrate(sums - sums.mean(0) + fit.centre, held_out.labels)[1].mean())

    def _after(self, fit: Fit, steps: list[Step], purpose: str) -> Fit:
        """Every trial sees the same images, so that luck has less say between them."""
        for number, step in enumerate(steps):
            fit = self._compressor.take(fit, step, no_progress, self._seed, purpose, number)
        return fit
