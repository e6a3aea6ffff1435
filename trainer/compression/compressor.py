"""Takes a model through the steps of `schedule.py`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clausewright import Composite, Split
from clausewright.arrays import Bits, Floats, Integers
from clausewright.parallel import Progress
from clausewright.transposition import LINE_BITS
from clausewright.views import StreamingView

from ..augmentation import UNCHANGED, Augmentation, Variations
from ..balance import balanced_indices, needs_balancing
from ..job import spread_indices
from ..randomness import shuffled
from ..varying import vary
from .bank import Bank, Banks, all_variances, all_weights, by_bank, clause_count, see, with_weights
from .feed import Feed
from .growth import grow
from .leads import margins, rare_leads, swings
from .mirroring import with_twins
from .refinement import refine
from .refit import ONE, Fit, calibrate, refit, spread, sums_of
from .rounding import best_unit, rounded
from .sample import draw_sample
from .schedule import Step
from .settings import CompressionRecipe
from .shortening import shorten
from .simplification import frozen, simplified, without_silent

_SHORTEST_EPOCH = 8192
_PLAIN_IMAGES = 4096
_SPARSE_SIZE = 16_000  # past this, the full lasso would silence more clauses than pruning is to remove


def epoch_length(images: int) -> int:
    """Whole batches, and enough of them to learn from. Few images are each varied several times."""
    return -(-max(images, _SHORTEST_EPOCH) // LINE_BITS) * LINE_BITS


def draw_epoch(train: Split, augmentation: Augmentation, balanced: bool, *seed: object) -> Variations:
    order = shuffled(epoch_length(len(train)), *seed, "order")
    images = balanced_indices(train.labels, len(order), *seed) if balanced else shuffled(len(train), *seed, "images")
    return augmentation.draw(images[order % len(images)], train.image_shape, *seed)


@dataclass(frozen=True, eq=False)
class Compressor:
    model: Composite
    train: Split
    recipe: CompressionRecipe
    augmentation: Augmentation
    feed: Feed
    threads: int
    validation: Split | None = None

    @cached_property
    def balanced(self) -> bool:
        return needs_balancing(self.train.labels, self.recipe.priors)

    @property
    def copies(self) -> int:
        """How many of the finished model's clauses each learned one gives."""
        streaming = all(isinstance(specialist.view, StreamingView) for specialist in self.model.specialists)
        return 2 if self.recipe.twins and self.augmentation.mirror and streaming and self.recipe.clauses != 1 else 1

    @property
    def most_learned(self) -> int:
        """The recipe's size, less the twins."""
        return max(1, (self.recipe.clauses or 0) // self.copies)

    def start(self, banks: list[Bank]) -> Fit:
        """A model that was refitted before starts from its weights, and one that votes from none."""
        weights = all_weights(banks).astype(np.float64)
        if all(specialist.owners is None for specialist in self.model.specialists):
            weights *= 127 / np.abs(weights).max(initial=127)
            sums, labels = self._plain_sums(banks, weights)
            weights = (weights - weights.mean(1, keepdims=True)) * calibrate(sums - sums.mean(0), labels)[0]
        else:
            weights[:] = 0
        return Fit(with_weights(banks, weights.astype(np.float32)), np.zeros(self.model.classes, np.int64))

    def take(self, fit: Fit, step: Step, progress: Progress, *seed: object) -> Fit:
        variations = draw_epoch(self.train, self.augmentation, self.balanced, *seed)
        fit, fixed = replace(fit, banks=pruned(fit.banks, step.size)), None
        if step.shorten:
            fit = replace(fit, banks=self._shortened(fit.banks, variations))
        if step.fixed_share:
            fit, fixed = self._partly_rounded(fit, step.fixed_share)
        sparsity = step.sparse * min(1, _SPARSE_SIZE / step.size) / math.sqrt(len(self.train))
        fit, misses = refit(
            fit, self.feed, variations, self.train.labels, step.paces, sparsity=sparsity, fixed=fixed, progress=progress
        )
        if not step.sweeps:
            return fit
        sample, fired = draw_sample(fit, self.train, variations, misses, self.feed, *seed)
        banks = fit.banks
        for sweep in range(step.sweeps):
            banks = refine(banks, fired, sample, True, *seed, sweep)
        banks, _ = simplified(banks, self.train.image_shape[2])
        if step.grow and clause_count(banks) < step.size:
            banks = grow(banks, sample, step.size - clause_count(banks), *seed, "growth")
        return replace(fit, banks=banks)

    def freeze(self, fit: Fit) -> Composite:
        """The integer model, whose biases give each class its mean sum on the plain training images, and any lead."""
        unit = self._unit(fit)
        steps = rounded(all_weights(fit.banks), unit, self.recipe.bits)
        banks = without_silent(with_weights(fit.banks, steps))
        banks = with_twins(banks) if self.copies == 2 else banks
        sums, labels = self._plain_sums(banks, all_weights(banks))
        bias = self.copies * fit.centre / ONE / unit - sums.mean(0)
        if self.balanced:
            counts = np.bincount(self.train.labels, minlength=self.model.classes)
            bias += rare_leads(margins(sums + bias, labels), swings(all_weights(banks), all_variances(banks)), counts)
        return frozen(self.model, banks, np.rint(bias - bias.mean()).astype(np.int64))

    def _unit(self, fit: Fit) -> float:
        return fit.unit or best_unit(all_weights(fit.banks), all_variances(fit.banks), self.recipe.bits)

    def _partly_rounded(self, fit: Fit, share: float) -> tuple[Fit, Bits]:
        """Rounds the largest rows, so that the others can make up for it."""
        weights, unit = all_weights(fit.banks), self._unit(fit)
        nearest = rounded(weights, unit, self.recipe.bits).astype(np.float32) * np.float32(unit)
        fixed = spread(nearest - weights) < 1e-3 * unit
        fixed[np.argsort(-np.where(fixed, np.inf, spread(weights)), kind="stable")[: int(share * len(fixed))]] = True
        return replace(fit, banks=with_weights(fit.banks, np.where(fixed[:, None], nearest, weights)), unit=unit), fixed

    def _plain_sums(self, banks: Banks, weights: np.ndarray) -> tuple[Integers, Integers]:
        chosen = (balanced_indices if self.balanced else spread_indices)(self.train.labels, _PLAIN_IMAGES)
        plain = UNCHANGED.draw(chosen, self.train.image_shape)
        return sums_of(banks, weights, self.feed, plain), self.train.labels[chosen]

    def _shortened(self, banks: list[Bank], variations: Variations) -> list[Bank]:
        most = self.recipe.literals
        if all(bank.literals.shape[1] == most for bank in banks):
            return banks
        sliced = see(banks, vary(self.train.images, variations[:LINE_BITS]))
        short = [shorten(bank, planes, most, self.threads) for bank, planes in zip(banks, sliced, strict=True)]
        return simplified(short, self.train.image_shape[2])[0]


def worth(banks: Banks) -> Floats:
    """How much each clause moves the class sums."""
    return np.square(spread(all_weights(banks))) * all_variances(banks)


def pruned(banks: Banks, size: int) -> list[Bank]:
    """Keeps the clauses of most worth."""
    kept = np.argsort(np.argsort(-worth(banks), kind="stable")) < size
    return [bank[own] for bank, own in zip(banks, by_bank(banks, kept), strict=True)]
