"""Reads an estimator's X as rows: of a table, or of flattened images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from clausewright import Readings
from clausewright.capture.quantiles import fit_readings
from clausewright.errors import require

Rows = NDArray[Any]
ImageShape = tuple[int, ...] | None
"""Height, width and any channels; None for a table."""


def first_rows(estimator: BaseEstimator, X: Any, image_shape: ImageShape, **options: Any) -> tuple[Any, ImageShape]:
    """What `validate_data` gives at the start of a fit, and the shape of the images, if X holds images."""
    flat, shape = _flattened(X, image_shape)
    checked = validate_data(estimator, flat, **options)
    require(
        shape is None or (len(shape) in (2, 3) and np.prod(shape) == estimator.n_features_in_),
        f"X's {estimator.n_features_in_:,} features cannot be images of {shape}; "
        "use (height, width) or (height, width, channels), with a feature for each value",
    )
    return checked, shape


def later_rows(estimator: BaseEstimator, X: Any, **options: Any) -> Any:
    """The same for a fitted estimator, whose `image_shape_` says what it takes."""
    check_is_fitted(estimator)
    return validate_data(estimator, _flattened(X, estimator.image_shape_)[0], reset=False, **options)


def unflattened(rows: Rows, shape: ImageShape) -> Rows:
    return rows if shape is None else rows.reshape(len(rows), *shape)


def readings_for(estimator: BaseEstimator, rows: Rows, levels: int | Readings) -> Readings:
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    if not isinstance(levels, Readings):
        return fit_readings(rows, levels, names)
    require(
        not (names and levels.names) or names == levels.names,
        "levels was fitted to other columns than X's, or in another order; give both the same",
    )
    return levels


def _flattened(X: Any, image_shape: ImageShape) -> tuple[Any, ImageShape]:
    shape = tuple(X.shape if hasattr(X, "shape") else np.asarray(X).shape)
    wanted = None if image_shape is None else tuple(np.ravel(image_shape).tolist())
    if len(shape) <= 2:
        return X, wanted
    require(
        wanted in (None, shape[1:], (*shape[1:], 1)) or (*(wanted or ()), 1) == shape[1:],
        f"X holds images of {shape[1:]}, but this estimator takes {wanted}; resize them",
    )
    return np.reshape(X, (shape[0], int(np.prod(shape[1:])))), shape[1:]
