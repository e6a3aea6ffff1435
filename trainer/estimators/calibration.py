"""Turns class sums into probabilities: a softmax with one scale, which leaves the best class the best."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import softmax

from clausewright.arrays import Integers
from clausewright.composite import leads

from ..compression.refit import calibrate

Scores = NDArray[np.float64]

MOST_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Calibration:
    """Rows' class sums and true classes."""

    sums: Scores
    labels: Integers

    def scaled(self, factor: float) -> "Calibration":
        """For a model whose sums are `factor` times as large."""
        return Calibration(self.sums * factor, self.labels)

    def joined(self, newer: "Calibration") -> "Calibration":
        """The oldest rows make room."""
        sums, labels = np.concatenate([self.sums, newer.sums]), np.concatenate([self.labels, newer.labels])
        return Calibration(sums[-MOST_ROWS:], labels[-MOST_ROWS:])

    @cached_property
    def scale(self) -> float:
        """A typical row is added with a wrong label, so that a few rows that are all right do not mean certainty."""
        typical = self.sums[np.argsort(leads(self.sums), kind="stable")[len(self.sums) // 2]]
        wrong = np.argsort(typical, kind="stable")[-2]
        return calibrate(np.vstack([self.sums, typical]), np.append(self.labels, wrong))[0]


def probabilities(sums: Integers, scale: float) -> Scores:
    return softmax((sums - sums.max(1, keepdims=True)) * scale)


def spread(sums: Scores) -> float:
    """How far a row's class sums typically lie apart."""
    return float(sums.std(1).mean()) or 1.0
