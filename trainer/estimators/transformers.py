"""Tables and images as rows of 0 and 1, for any estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from clausewright import make_view
from clausewright.arrays import Bytes
from clausewright.capture.quantiles import DEFAULT_LEVELS
from clausewright.errors import require
from clausewright.images import interpret_images

from .inputs import ImageShape, first_rows, later_rows, readings_for, unflattened


class _Bits(TransformerMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class QuantileThermometer(_Bits):
    """A bit for each of a feature's up to `levels` quantiles, set if the value reaches it. `readings_` holds them."""

    def __init__(self, levels: int = DEFAULT_LEVELS) -> None:
        self.levels = levels

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self.readings_ = readings_for(self, validate_data(self, X), self.levels)
        return self

    def transform(self, X: ArrayLike) -> Bytes:
        check_is_fitted(self, "readings_")
        counts = self.readings_.images(validate_data(self, X, reset=False))
        features = [feature for feature, levels in enumerate(self.readings_.levels) for _ in levels]
        ranks = np.concatenate([np.arange(len(levels), dtype=np.uint8) for levels in self.readings_.levels])
        return (counts.reshape(len(counts), -1)[:, features] > ranks).view(np.uint8)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Such as "age>=31"."""
        check_is_fitted(self, "readings_")
        features = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        levels = (self.readings_.level_values(feature) + 0 for feature in range(len(features)))  # −0.0 + 0 is 0.0
        names = [f"{name}>={level!s}" for name, own in zip(features, levels, strict=True) for level in own]
        return np.array(names, object)


class ViewTransformer(_Bits):
    """The bits of the view called `view`, with its `options`, by (row, column, plane). `view_` is the fitted view."""

    def __init__(
        self, view: str = "thermometer", options: dict[str, Any] | None = None, *, image_shape: ImageShape = None
    ) -> None:
        self.view, self.options, self.image_shape = view, options, image_shape

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows, shape = first_rows(self, X, self.image_shape)
        require(shape, "a view takes images, but X is a table; give image_shape, or use QuantileThermometer")
        images = interpret_images(unflattened(rows, shape))
        self.view_ = make_view(self.view, **(self.options or {})).fitted(images)
        self.image_shape_, self._seen_shape = shape, images.shape[1:]
        self.output_shape_ = self.view_.output_shape(self._seen_shape)
        return self

    def transform(self, X: ArrayLike) -> Bytes:
        rows = later_rows(self, X)
        planes = self.view_.planes(interpret_images(unflattened(rows, self.image_shape_), self._seen_shape))
        return planes.transpose(0, 2, 3, 1).reshape(len(rows), -1).astype(np.uint8)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Such as "edges_3_5_0", for row 3, column 5 and plane 0."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks them, and that this is fitted
        names = ["_".join(map(str, (self.view_.name, *place))) for place in np.ndindex(self.output_shape_)]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.input_tags.two_d_array = True, self.image_shape is not None
        return tags
