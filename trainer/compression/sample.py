"""The images on which literals are judged: mostly hard ones, each weighted to stand for those left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clausewright import Geometry, Split
from clausewright.arrays import Bytes, Floats
from clausewright.parallel import batches, thread_map
from clausewright.products import class_sums
from clausewright.simd import LANES, LINE, aligned_zeros
from clausewright.transposition import LINE_BITS

from ..augmentation import Variations
from ..randomness import shuffled, uniform
from ..varying import vary
from .bank import Bank, BankMatcher, all_weights, clause_count, see
from .patches import patch_layout
from .refit import ONE, Fit, probabilities

_FEWEST_IMAGES, MOST_IMAGES = 8192, 32768
MOST_BYTES = 1 << 31
_EASY_SHARE = 0.05  # even the easiest image has this much of the mean chance


@dataclass(frozen=True, eq=False)
class Sample:
    sliced: list[list[Bytes]]
    strings: list[list[Bytes]]
    """Both by bank, then by batch."""
    beliefs: Floats
    """As `toggling.py` describes. Refining keeps them up to date."""
    threads: int

    def outputs(self, index: int, bank: Bank, threads: int) -> Bytes:
        """(batches, clauses, 64), for clauses on the view of bank `index`."""
        matcher = BankMatcher([bank])
        return np.stack(list(thread_map(lambda planes: matcher.fired([planes]), self.sliced[index], threads)))

    def errors(self) -> tuple[Floats, Floats]:
        """For each image, its targets less its probabilities, and its importance."""
        rows = self.beliefs.transpose(0, 2, 1).reshape(-1, self.beliefs.shape[1])
        chances, targets = np.split(rows[:, :-1], 2, axis=1)
        return targets - chances, rows[:, -1]


def batch_bytes(geometries: Sequence[Geometry], clauses: int) -> int:
    """What a batch of a sample takes: two copies of each view's planes, and the clauses' outputs."""
    return LINE * (clauses + sum(each.height * each.width * (2 * each.planes + 7) for each in geometries))


def draw_sample(
    fit: Fit, train: Split, variations: Variations, misses: Floats, threads: int, *seed: object
) -> tuple[Sample, list[Bytes]]:
    """A sample of an epoch's images, and each bank's outputs on it."""
    banks, classes = fit.banks, len(train.class_names)
    wanted = min(max(_FEWEST_IMAGES, int(2 * misses.sum())), len(misses), MOST_IMAGES) // LINE_BITS
    fitting = max(1, MOST_BYTES // batch_bytes([bank.geometry for bank in banks], clause_count(banks)))
    chosen, importance = _choose(misses, min(wanted, fitting) * LINE_BITS, *seed)
    variations = variations[chosen]
    matchers = [BankMatcher([bank]) for bank in banks]
    weights = (all_weights(banks) * ONE).astype(np.int32)

    def look(batch: slice) -> tuple[object, ...]:
        sliced = see(banks, vary(train.images, variations[batch]))
        strings = [patch_layout(bank.geometry).strings(planes) for bank, planes in zip(banks, sliced, strict=True)]
        fired = [matcher.fired([planes]) for matcher, planes in zip(matchers, sliced, strict=True)]
        return sliced, strings, fired, class_sums(np.concatenate(fired), weights)

    *by_batch, sums = zip(*thread_map(look, batches(len(chosen), LINE_BITS), threads), strict=True)
    sliced, strings, fired = ([list(own) for own in zip(*part, strict=True)] for part in by_batch)
    targets = train.labels[variations[:, 0], None] == np.arange(classes)
    chances = _balanced(np.concatenate(sums), fit, targets, importance[:, None])
    rows = np.column_stack([chances, targets, importance * len(train)]).reshape(-1, LANES, 2 * classes + 1)
    beliefs = aligned_zeros(rows.transpose(0, 2, 1).shape, np.float32)
    beliefs[...] = rows.transpose(0, 2, 1)
    return Sample(sliced, strings, beliefs, threads), [np.stack(own) for own in fired]


def _choose(misses: Floats, count: int, *seed: object) -> tuple[np.ndarray, np.ndarray]:
    """Priority sampling: `count` images in random order, and importances that add up to 1."""
    hardness = misses.astype(np.float64) + _EASY_SHARE * misses.mean() + 1e-9
    priorities = hardness / (1 - uniform(misses.shape, *seed, "priority"))
    ranked = np.argsort(-priorities, kind="stable")
    chosen = ranked[:count][shuffled(count, *seed, "order")]
    importance = np.maximum(1, priorities[ranked[count:]].max(initial=0) / hardness[chosen])
    return chosen, importance / importance.sum()


def _balanced(sums: np.ndarray, fit: Fit, targets: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The probabilities with the best biases for this sample, so that no clause gains by acting as one."""
    bias = fit.centre - (sums * importance).sum(0)
    for _ in range(5):
        # No class is ruled out, so that every logarithm is finite.
        chances = (probabilities(sums + bias.astype(np.int64)) + 0.25) / ONE
        chances /= chances.sum(1, keepdims=True)
        curvature = (importance * chances * (1 - chances)).sum(0) + 1 / len(sums)
        bias -= ONE * np.clip(0.8 * (importance * (chances - targets)).sum(0) / curvature, -1, 1)
    return chances
