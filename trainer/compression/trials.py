"""Short compressions on some of the training images, judged on others."""

from dataclasses import replace

from msgspec import structs

from clausewright.parallel import no_progress

from ..devices import Worker
from ..job import spread_sample
from ..randomness import derive_seed
from .bank import Banks, clause_count
from .compressor import Compressor
from .narrowing import Planes, narrowed
from .refit import Fit
from .schedule import Step, plan_ranking, plan_trial
from .validation import Validation, trial_splits

_IMAGES = 24_576
_HELD_OUT = 1 / 3


class Trials:
    def __init__(self, compressor: Compressor, banks: Banks, worker: Worker, seed: int) -> None:
        train, given, balanced = compressor.train, compressor.validation, compressor.balanced
        parts = trial_splits(train, given, _IMAGES, balanced, _HELD_OUT, derive_seed(seed, "trials"))
        # With nothing to hold out, the training loss is all that there is to go by.
        learned, held_out = parts or (spread_sample(train, _IMAGES),) * 2
        # A part of even data may be uneven by chance.
        recipe = structs.replace(compressor.recipe, priors="equal" if compressor.balanced else "data")
        self._compressor = replace(compressor, train=learned, recipe=recipe, feed=worker.feed(learned.images))
        self._validation, self._seed = Validation(held_out, worker.feed(held_out.images), compressor.balanced), seed
        self.pool = self._after(self._compressor.start(list(banks)), plan_ranking(clause_count(banks)), "ranking")
        """All of the clauses, refitted together."""

    def loss(self, planes: dict[int, Planes], size: int) -> float:
        """Of `size` clauses on these planes of the banks with these numbers."""
        channels = self._compressor.train.image_shape[2]
        banks = [narrowed(self.pool.banks[number], own, channels) for number, own in planes.items()]
        fit = self._after(replace(self.pool, banks=banks), plan_trial(size, self._compressor.recipe), "trial")
        return self._validation.mean(self._validation.losses(fit))

    def _after(self, fit: Fit, steps: list[Step], purpose: str) -> Fit:
        """Every trial sees the same images, so that luck has less say between them."""
        for number, step in enumerate(steps):
            fit = self._compressor.take(fit, step, no_progress, self._seed, purpose, number)
        return fit
