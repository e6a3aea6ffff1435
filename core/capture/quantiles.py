"""Fits `Readings` to training rows: each feature gets levels that cut its values into equal shares."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Integers
from ..errors import naming, require
from ..views.view import best_levels
from .readings import MAX_LEVELS, NumberFormat, Readings, order_keys

_ROUNDING_NOISE = 2.0**-48  # of its size: 0.1 + 0.2 and 0.3 are one value
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
DEFAULT_LEVELS = 24


def fit_readings(
    table: ArrayLike, levels: int = DEFAULT_LEVELS, names: Sequence[str] = (), format: NumberFormat = "float32"
) -> Readings:
    """Fits up to `levels` levels to each feature of `table`, (rows, features), each halfway between two of its values.

    A feature with too few values gets a level between each two: one if it is Boolean, and none if it is constant.
    The values have no say in the `format`, or retraining could change what a device must be given.
    """
    rows, names = np.asarray(table), tuple(names)
    require(rows.ndim == 2 and rows.size, f"the table is shaped {rows.shape}; give one or more rows of features")
    require(rows.dtype.kind in "biuf", f"the table holds {rows.dtype}; give numbers, and encode categories as 0 or 1")
    require(
        isinstance(levels, Integral) and 1 <= levels <= MAX_LEVELS,
        f"levels is {levels!r}; use a whole number from 1 to {MAX_LEVELS}",
    )
    blank = Readings(format, ((),) * rows.shape[1], names)
    readings = blank.as_input(rows).view(blank.dtype).reshape(len(rows), -1)  # type: ignore[union-attr]
    fitted = []
    for feature, given in enumerate(rows.T):
        with naming(f"feature {blank.label(feature)}"):
            fitted.append(_feature_levels(given, readings[:, feature], int(levels)))
    return Readings(blank.format, tuple(fitted), names)


def _feature_levels(given: NDArray[Any], readings: NDArray[Any], most: int) -> tuple[int, ...]:
    values, ranks = np.unique(readings + 0, return_inverse=True)  # −0.0 + 0 is 0.0
    if len(values) > most + 1:
        above = np.array(best_levels(ranks, [(level + 1) / (most + 1) for level in range(most)]))
    else:
        above = np.arange(1, len(values))
        _check_not_merged(given, readings.dtype.name, len(values), most)
    return tuple(_keys_between(values[above - 1], values[above]).tolist())


def _check_not_merged(given: NDArray[Any], format: str, kept: int, most: int) -> None:
    """Among many values some always round together. It matters only if the feature loses a level by it."""
    values = np.unique(given)
    count = len(values)
    if values.dtype.kind == "f":
        count -= np.isclose(values[:-1], values[1:], rtol=_ROUNDING_NOISE, atol=0).sum()
    require(
        kept >= min(count, most + 1),
        f"{format} would merge its {count:,} values, from {values[0]} to {values[-1]}, into {kept}; "
        "subtract an offset from them, or scale them",
    )


def _keys_between(low: NDArray[Any], high: NDArray[Any]) -> Integers:
    """Of levels that each of `high` reaches, and each of `low` does not."""
    middle = np.clip(np.array([low, high], np.float64), -_LARGEST_FLOAT, _LARGEST_FLOAT).mean(0)
    if low.dtype.kind == "i":
        return np.ceil(middle).astype(np.int64)
    keys = np.clip(order_keys(middle), order_keys(low) + 1, order_keys(high))
    return np.where(keys == 0, -1, keys)  # the key of −0.0, so that both zeros reach it
