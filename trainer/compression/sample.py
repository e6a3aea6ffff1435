"""The images on which literals are judged: mostly hard ones, each weighted to stand for those left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clausewright import Geometry, Split
from clausewright.arrays import Floats
from clausewright.simd import LANES, LINE
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from ..augmentation import Variations
from ..randomness import shuffled, uniform
from .bank import all_weights, clause_count
from .feed import Feed
from .judge import MOST_IMAGES, Judge
from .refit import ONE, Fit, probabilities

_FEWEST_IMAGES = 8192
MOST_BYTES = 1 << 31
_EASY_SHARE = 0.05  # even the easiest image has this much of the mean chance


@dataclass(frozen=True, eq=False)
class Sample:
    feed: Feed
    judge: Judge
    beliefs: Array
    """On the feed's device, as `toggling.py` describes. Refining keeps them up to date."""

    def errors(self) -> tuple[Floats, Floats]:
        """For each image, its targets less its probabilities, and its importance."""
        rows = self.feed.get(self.beliefs).transpose(0, 2, 1).reshape(-1, self.beliefs.shape[1])
        chances, targets = np.split(rows[:, :-1], 2, axis=1)
        return targets - chances, rows[:, -1]


def batch_bytes(geometries: Sequence[Geometry], clauses: int) -> int:
    """What a batch of a sample takes: two copies of each view's planes, and the clauses' outputs."""
    return LINE * (clauses + sum(each.height * each.width * (2 * each.planes + 7) for each in geometries))


def draw_sample(
    fit: Fit, train: Split, variations: Variations, misses: Floats, feed: Feed, *seed: object
) -> tuple[Sample, list[Array]]:
    """A sample of an epoch's images, and each bank's outputs on it."""
    banks, classes = fit.banks, len(train.class_names)
    wanted = min(max(_FEWEST_IMAGES, int(2 * misses.sum())), len(misses), MOST_IMAGES) // LINE_BITS
    fitting = max(1, MOST_BYTES // batch_bytes([bank.geometry for bank in banks], clause_count(banks)))
    chosen, importance = _choose(misses, min(wanted, fitting) * LINE_BITS, *seed)
    variations = variations[chosen]
    with feed.current():
        judge, weights = feed.judge(banks, variations), feed.put((all_weights(banks) * ONE).astype(np.int32))
        fired = [judge.outputs(index, bank) for index, bank in enumerate(banks)]
        sums = judge.map(lambda batch: feed.class_sums(np.concatenate(batch), weights), zip(*fired, strict=True))
        targets = train.labels[variations[:, 0], None] == np.arange(classes)
        chances = _balanced(feed.get(np.concatenate(list(sums))), fit, targets, importance[:, None])
        rows = np.column_stack([chances, targets, importance * len(train)]).reshape(-1, LANES, 2 * classes + 1)
        return Sample(feed, judge, feed.put(rows.transpose(0, 2, 1).astype(np.float32, order="C"))), fired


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
