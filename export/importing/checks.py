"""Checks the arrays that others hand over."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clausewright.arrays import Bits, Integers
from clausewright.errors import naming, require

Arrays = Mapping[str, NDArray[Any]]
"""By name. Asking for one that is missing raises `ClausewrightError`."""

Axes = tuple[int | str, ...]
"""The length of each axis, or a name for one that may have any length but 0."""


def _shaped(name: str, values: ArrayLike, axes: Axes) -> NDArray[Any]:
    with naming(name):
        array = np.asarray(values)
    require(array.dtype.kind in "biuf", f"{name} holds {array.dtype}; give numbers")
    require(
        array.ndim == len(axes)
        and all(
            size > 0 if isinstance(axis, str) else size == axis for size, axis in zip(array.shape, axes, strict=True)
        ),
        f"{name} has shape {array.shape}; give ({', '.join(map(str, axes))})",
    )
    return array


def as_integers(name: str, values: ArrayLike, axes: Axes, dtype: Any = np.int32) -> Integers:
    return _converted(name, values, axes, dtype, f"whole numbers of at most {np.iinfo(dtype).bits} bits")


def as_bits(name: str, values: ArrayLike, axes: Axes) -> Bits:
    return _converted(name, values, axes, np.bool_, "only 0 and 1")


def _converted(name: str, values: ArrayLike, axes: Axes, dtype: Any, rule: str) -> NDArray[Any]:
    array = _shaped(name, values, axes)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, copy=False)
    if converted is not array:
        changed = array[converted != array]
        require(not len(changed), f"{name} holds {changed[:1].tolist()}; give {rule}")
    return converted
