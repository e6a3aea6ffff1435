"""Quantisation: turns floating-point weights into integers of a few bits."""

import numpy as np

from clausewright.arrays import Bits, Floats, Integers

from .importance import weight_norms

_OFFSETS = (0.0, -0.25, 0.25, 0.5)
_SAMPLE = 4096


def best_unit(weights: Floats, variances: Floats, bits: int) -> float:
    """Returns the quantisation step at which rounding moves the class sums least."""
    every = slice(None, None, -(-len(weights) // _SAMPLE) or 1)
    widest = max(float(np.ptp(weights, axis=1).max(initial=0)), 1e-6) / (2**bits - 1)
    units = widest * 2 ** -np.arange(0, 5, 0.125)
    errors = [(_round(weights[every], unit, bits)[1] * variances[every]).sum() * unit**2 for unit in units.tolist()]
    return float(units[np.argmin(errors)])


def quantise(weights: Floats, unit: float, bits: int) -> Integers:
    """Returns the weights in steps of `unit`, from −2^(bits − 1) to 2^(bits − 1) − 1. A constant row becomes zero."""
    steps = _round(weights, unit, bits)[0].astype(np.int32)
    return steps * (np.ptp(steps, axis=1, keepdims=True) > 0)


def quantise_largest(weights: Floats, unit: float, bits: int, share: float) -> tuple[Floats, Bits]:
    """Rounds the largest `share` of the rows, so that a refit of the others can make up for the error.

    It returns the new weights, and which rows must now stay fixed.
    """
    nearest = quantise(weights, unit, bits).astype(np.float32) * np.float32(unit)
    fixed = weight_norms(nearest - weights) < 1e-3 * unit
    fixed[np.argsort(-np.where(fixed, np.inf, weight_norms(weights)), kind="stable")[: int(share * len(fixed))]] = True
    return np.where(fixed[:, None], nearest, weights), fixed


def _round(weights: Floats, unit: float, bits: int) -> tuple[Floats, Floats]:
    """Adding a number to a whole row changes no answer, so each row slides to where it rounds best."""
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    exact = (weights - weights.mean(1, keepdims=True)) / np.float32(unit)
    up, down = low - exact.min(1, keepdims=True), high - exact.max(1, keepdims=True)
    exact += np.where(up <= down, np.clip(0, up, down), (up + down) / 2)
    best, least = np.zeros_like(exact), np.full(len(exact), np.inf, np.float32)
    for offset in _OFFSETS:
        steps = np.clip(np.rint(exact + offset), low, high)
        error = (steps - exact).var(1)
        best[error < least], least = steps[error < least], np.minimum(least, error)
    return best, least
