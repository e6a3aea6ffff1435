"""Classifiers and transformers with scikit-learn's interface."""

import math
import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.extmath import softmax
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from clausewright import ClausewrightError, Composite, Preparation, Readings, Split, make_view
from clausewright.arrays import Bytes, Images, Integers, interpret_images
from clausewright.capture.quantiles import DEFAULT_LEVELS, fit_readings
from clausewright.datasets.labels import as_class_names, listed
from clausewright.errors import require
from clausewright.model import winning_margins
from clausewright.parallel import thread_count

from .class_imbalance import Priors
from .compression.refit import calibrate
from .recipe import Recipe, RecipeLike, recipe_for
from .sampling import stratified_sample
from .training import IncrementalTrainer

Rows = NDArray[Any]
ImageShape = tuple[int, ...] | None
"""Height, width and any channels; None for a table."""


Scores = NDArray[np.float64]

_MOST_ROWS = 2048

_HELD_OUT_SHARE = 0.25

_IMAGE_LEVELS = 4
_WIDEST_WINDOW = 10


@dataclass(frozen=True, eq=False)
class _Calibration:
    """The class sums and true classes of some rows, from which the temperature of the softmax is chosen."""

    sums: Scores
    labels: Integers

    def scaled(self, factor: float) -> "_Calibration":
        """Returns the calibration for a model whose sums are `factor` times as large."""
        return _Calibration(self.sums * factor, self.labels)

    def joined(self, newer: "_Calibration") -> "_Calibration":
        """Adds newer rows, and drops the oldest to make room."""
        sums, labels = np.concatenate([self.sums, newer.sums]), np.concatenate([self.labels, newer.labels])
        return _Calibration(sums[-_MOST_ROWS:], labels[-_MOST_ROWS:])

    @cached_property
    def scale(self) -> float:
        """A typical row is added with a wrong label, so that a few rows that are all right do not mean certainty."""
        typical = self.sums[np.argsort(winning_margins(self.sums), kind="stable")[len(self.sums) // 2]]
        wrong = np.argsort(typical, kind="stable")[-2]
        return calibrate(np.vstack([self.sums, typical]), np.append(self.labels, wrong))[0]


class _Classifier(ClassifierMixin, BaseEstimator, ABC):
    """What both classifiers share. Each subclass says only which recipe its parameters make."""

    levels: int | Readings | None
    image_shape: ImageShape
    priors: Priors | None
    calibration: str
    random_state: Any
    device: str
    n_jobs: int | None

    @abstractmethod
    def _recipe(self, split: Split) -> Recipe: ...

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learns afresh from a table, (rows, features), or from images, (images, height, width[, channels])."""
        split, seed = self._start(X, y, None), self._seed()
        recipe, trainer = self._recipe(split), IncrementalTrainer()
        model = trainer.start(split, recipe.with_priors(self.priors), seed, self.device, self._threads())
        calibration = self._scored(model, split)
        if self.calibration == "held-out":
            with suppress(ClausewrightError):  # the rows are too few to hold any out, or to learn without them
                kept, held_out = stratified_sample(split.with_related(), round(_MOST_ROWS / _HELD_OUT_SHARE)).hold_out(
                    _HELD_OUT_SHARE
                )
                trial = IncrementalTrainer().start(
                    kept, self._recipe(kept).with_priors(self.priors), seed, self.device, self._threads()
                )
                factor = _typical_spread(calibration.sums) / _typical_spread(self._scored(trial, kept).sums)
                calibration = self._scored(trial, held_out).scaled(factor)
        return self._finish(trainer, model, calibration)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Trains the same automata for one more epoch, on these rows.

        The first call needs `classes`, and fixes the thermometer levels.
        """
        if not self.__sklearn_is_fitted__():
            require(classes is not None, "classes must be passed on the first call to partial_fit; list all of them")
            split, trainer = self._start(X, y, classes), IncrementalTrainer()
            _warn_of_constant_features(split)
            recipe = replace(self._recipe(split).adjusted(epochs=1), compress=None)
            # A small batch is uneven by chance, and balancing it would leave some of its rows out.
            model = trainer.start(
                split, recipe.with_priors(self.priors or "data"), self._seed(), self.device, self._threads()
            )
            return self._finish(trainer, model, self._scored(model, split))
        require(
            classes is None or np.array_equal(unique_labels(classes), self.classes_),
            f"classes is not the same as at first ({listed(self.classes_)}); leave it out, or call fit",
        )
        (rows, labels), before = _later_rows(self, X, y=y), self._trainer.vote
        images = before.check_images(_unflattened(rows, self.image_shape_))
        batch = self._split(images, labels, before.preparation, None if self.image_shape_ else rows)
        calibration = self._scored(before, batch)  # the rows are held out until they are learned
        if self.model_ is before:
            calibration = self._calibration.joined(calibration)
        self._trainer.learn(batch, self.device, self._threads())
        after = self._trainer.vote
        return self._finish(
            self._trainer, after, calibration.scaled(after.multipliers.sum() / before.multipliers.sum())
        )

    def class_sums(self, X: ArrayLike) -> Integers:
        """Returns the integers that `model_`, its Verilog and its C give, shaped (rows, classes)."""
        inputs = _unflattened(_later_rows(self, X), self.image_shape_)
        return self.model_.class_sums(inputs, threads=self._threads())

    def decision_function(self, X: ArrayLike) -> Scores:
        """Returns the class sums as floats or, for two classes, the second sum minus the first."""
        sums = self.class_sums(X).astype(np.float64)
        return sums[:, 1] - sums[:, 0] if len(self.classes_) == 2 else sums

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Returns the class with the greatest sum, or the first of those that tie."""
        best = self.class_sums(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> Scores:
        """Returns the softmax of the class sums times `scale_`."""
        sums = self.class_sums(X)
        return softmax((sums - sums.max(1, keepdims=True)) * self.scale_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _start(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> Split:
        self.__dict__.pop("model_", None)  # so that a fit that fails leaves no model that belongs to other classes
        require(
            self.calibration in ("held-out", "training"),
            f"calibration is {self.calibration!r}; use 'held-out' or 'training'",
        )
        (rows, labels), self.image_shape_ = _first_rows(self, X, self.image_shape, y=y)
        check_classification_targets(labels)
        require(len(np.unique(labels)) >= 2, "y holds only one class; start with rows of two or more")
        self.classes_: NDArray[Any] = unique_labels(labels if classes is None else classes)
        if self.image_shape_:
            return self._split(interpret_images(_unflattened(rows, self.image_shape_)), labels, Preparation())
        readings = _readings_for(self, rows, DEFAULT_LEVELS if self.levels is None else self.levels)
        return self._split(readings.images(rows), labels, Preparation(capture=readings), rows)

    def _split(
        self, images: Images, labels: NDArray[Any], preparation: Preparation, table: NDArray[Any] | None = None
    ) -> Split:
        strays = np.unique(labels[~np.isin(labels, self.classes_)])
        require(not len(strays), f"y holds {listed(strays)}, but the classes are {listed(self.classes_)}")
        return Split(images, np.searchsorted(self.classes_, labels), as_class_names(self.classes_), preparation, table)

    def _scored(self, model: Composite, split: Split) -> _Calibration:
        sample = stratified_sample(split, _MOST_ROWS)
        return _Calibration(model.class_sums(sample.images, threads=self._threads()).astype(np.float64), sample.labels)

    def _finish(self, trainer: IncrementalTrainer, model: Composite, calibration: _Calibration) -> Self:
        self._trainer, self._calibration = trainer, calibration
        self.model_, self.scale_ = model, calibration.scale
        return self

    def _seed(self) -> int:
        """A number is `train`'s own seed, so that both give the same model."""
        state = self.random_state
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))

    def _threads(self) -> int:
        """As in scikit-learn: None is one, −1 is all, and −2 all but one."""
        jobs = 1 if self.n_jobs is None else self.n_jobs
        require(jobs != 0, "n_jobs is 0; use a number of threads, or −1 for all")
        return int(jobs if jobs > 0 else max(1, thread_count() + 1 + jobs))


class TsetlinClassifier(_Classifier):
    """One Tsetlin machine, which is flat on a table and convolutional on images.

    `clauses_per_class`, `T`, `s`, `epochs`, `budget`, `weighted`, `view` and `window` are the settings of a
    `SpecialistRecipe`. `T` defaults to a tenth of `clauses_per_class`, or to twice it if `weighted`. On images, the
    default view is a thermometer at `levels` (4) quantiles of the pixels, and the default window is three quarters of
    the shorter side, up to 10.

    The other parameters, and the attributes after `fit`, are those of `CompositeClassifier`.
    """

    def __init__(
        self,
        clauses_per_class: int = 200,
        *,
        T: int | None = None,
        s: float = 3.0,
        epochs: int = 30,
        budget: int = 32,
        weighted: bool = False,
        levels: int | Readings | None = None,
        view: str | dict[str, Any] | None = None,
        window: int | tuple[int, int] | str | None = None,
        image_shape: ImageShape = None,
        priors: Priors | None = None,
        calibration: str = "held-out",
        random_state: Any = 0,
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.clauses_per_class, self.T, self.s, self.epochs = clauses_per_class, T, s, epochs
        self.budget, self.weighted, self.priors = budget, weighted, priors
        self.levels, self.view, self.window, self.image_shape = levels, view, window, image_shape
        self.calibration, self.random_state, self.device, self.n_jobs = calibration, random_state, device, n_jobs

    def _recipe(self, split: Split) -> Recipe:
        view, window = self._image_view(split) if self.image_shape_ else ("thermometer", "whole")
        require(
            self.image_shape_ or (self.view is None and self.window is None),
            "view and window are for images, but X is a table; give image_shape, or leave them out",
        )
        settings = {
            key: _plain(getattr(self, key)) for key in ("clauses_per_class", "s", "epochs", "budget", "weighted")
        }
        settings |= {"view": view, "window": window, "T": 1 if self.T is None else _plain(self.T)}
        machine = Recipe.from_dict({"specialist": [settings]}).specialists[0]
        if self.T is None:
            machine = machine.changed(T=math.ceil(machine.clauses_per_class * (2 if machine.weighted else 0.1)))
        return recipe_for(Recipe((machine,)), split)

    def _image_view(self, split: Split) -> tuple[Any, Any]:
        side = min(_WIDEST_WINDOW, -(-3 * min(split.image_shape[:2]) // 4))
        window = side if self.window is None else _plain(self.window)
        if self.view is not None:
            require(
                self.levels is None, "levels is for the default view; leave it out, or put it in view's own options"
            )
            return self.view, window
        levels = _IMAGE_LEVELS if self.levels is None else _plain(self.levels)
        require(isinstance(levels, int) and 1 <= levels <= 255, "levels is not from 1 to 255, as images need")
        shares = [(level + 1) / (levels + 1) for level in range(levels)]
        return {"name": "quantile-thermometer", "operations": [{"op": "quantiles", "shares": shares}]}, window


class CompositeClassifier(_Classifier):
    """A recipe's specialists, trained and compressed as `train` does it.

    `recipe` defaults to `table` on a table, and to `compact` on images. `clauses`, `clauses_per_class` and `epochs`
    replace the recipe's own.

    `levels` is the most thermometer levels for each feature of a table (24 by default), or the `readings_` of a fitted
    `QuantileThermometer`. `image_shape` says that the rows of X are flattened images. `priors` is "equal" to balance
    the classes, or "data" to keep their shares. `calibration` is "held-out" or "training", and says which rows the
    probabilities are calibrated on. `random_state` and `device` are the seed and device of `train`, and `n_jobs` is the
    number of threads, or -1 for all.

    After `fit`, `model_` is the `Composite`, which can be saved, exported and built. `scale_` is the inverse
    temperature of `predict_proba`.
    """

    def __init__(
        self,
        recipe: RecipeLike | None = None,
        *,
        clauses: int | None = None,
        clauses_per_class: int | None = None,
        epochs: int | None = None,
        levels: int | Readings | None = None,
        image_shape: ImageShape = None,
        priors: Priors | None = None,
        calibration: str = "held-out",
        random_state: Any = 0,
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.recipe, self.clauses, self.clauses_per_class, self.epochs = recipe, clauses, clauses_per_class, epochs
        self.levels, self.image_shape, self.priors = levels, image_shape, priors
        self.calibration, self.random_state, self.device, self.n_jobs = calibration, random_state, device, n_jobs

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Trains every specialist for one more epoch. They then vote, since a compression would see only these rows."""
        require(
            self.clauses is None,
            f"clauses is {self.clauses}, but partial_fit cannot compress; leave it out, and compress model_ at the end",
        )
        return super().partial_fit(X, y, classes)

    def _recipe(self, split: Split) -> Recipe:
        require(
            self.levels is None or not self.image_shape_,
            "levels is for tables, but X holds images; leave it out, or set it in the recipe's views",
        )
        recipe = recipe_for(self.recipe, split)
        recipe = recipe.adjusted(epochs=_plain(self.epochs), clauses_per_class=_plain(self.clauses_per_class))
        return recipe if self.clauses is None else recipe.compressing(clauses=_plain(self.clauses))


class _Bits(TransformerMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class QuantileThermometer(_Bits):
    """Encodes each feature of a table as a bit for each of up to `levels` quantiles, set if the value reaches it.

    After `fit`, `readings_` holds the levels.
    """

    def __init__(self, levels: int = DEFAULT_LEVELS) -> None:
        self.levels = levels

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Finds the quantiles of each feature."""
        self.readings_ = _readings_for(self, validate_data(self, X), self.levels)
        return self

    def transform(self, X: ArrayLike) -> Bytes:
        """Returns the rows as bits."""
        check_is_fitted(self, "readings_")
        counts = self.readings_.images(validate_data(self, X, reset=False))
        features = [feature for feature, levels in enumerate(self.readings_.levels) for _ in levels]
        ranks = np.concatenate([np.arange(len(levels), dtype=np.uint8) for levels in self.readings_.levels])
        return (counts.reshape(len(counts), -1)[:, features] > ranks).view(np.uint8)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Returns a name for each bit, such as "age>=31"."""
        check_is_fitted(self, "readings_")
        features = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        levels = (self.readings_.level_values(feature) + 0 for feature in range(len(features)))  # −0.0 + 0 is 0.0
        names = [f"{name}>={level!s}" for name, own in zip(features, levels, strict=True) for level in own]
        return np.array(names, object)


class ViewTransformer(_Bits):
    """Encodes images as the bits of the view called `view`, in the order (row, column, plane).

    `options` are the view's options, and `image_shape` says that the rows of X are flattened images. After `fit`,
    `view_` is the fitted view.
    """

    def __init__(
        self, view: str = "thermometer", options: dict[str, Any] | None = None, *, image_shape: ImageShape = None
    ) -> None:
        self.view, self.options, self.image_shape = view, options, image_shape

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fits the view's levels to the images."""
        rows, shape = _first_rows(self, X, self.image_shape)
        require(shape, "a view takes images, but X is a table; give image_shape, or use QuantileThermometer")
        images = interpret_images(_unflattened(rows, shape))
        self.view_ = make_view(self.view, **(self.options or {})).fitted(images)
        self.image_shape_, self._seen_shape = shape, images.shape[1:]
        self.output_shape_ = self.view_.output_shape(self._seen_shape)
        return self

    def transform(self, X: ArrayLike) -> Bytes:
        """Returns a row of bits for each image."""
        rows = _later_rows(self, X)
        planes = self.view_.planes(interpret_images(_unflattened(rows, self.image_shape_), self._seen_shape))
        return planes.transpose(0, 2, 3, 1).reshape(len(rows), -1).astype(np.uint8)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Returns a name for each bit, such as "edges_3_5_0" for row 3, column 5 and plane 0."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks them, and that this is fitted
        names = ["_".join(map(str, (self.view_.name, *place))) for place in np.ndindex(self.output_shape_)]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.input_tags.two_d_array = True, self.image_shape is not None
        return tags


def _first_rows(estimator: BaseEstimator, X: Any, image_shape: ImageShape, **options: Any) -> tuple[Any, ImageShape]:
    """Returns what `validate_data` gives at the start of a fit, and the shape of the images if X holds images."""
    flat, shape = _flattened(X, image_shape)
    checked = validate_data(estimator, flat, **options)
    require(
        shape is None or (len(shape) in (2, 3) and np.prod(shape) == estimator.n_features_in_),
        f"X's {estimator.n_features_in_:,} features cannot be images of {shape}; "
        "use (height, width) or (height, width, channels), with a feature for each value",
    )
    return checked, shape


def _later_rows(estimator: BaseEstimator, X: Any, **options: Any) -> Any:
    """Validates X for a fitted estimator, whose `image_shape_` says what it takes."""
    check_is_fitted(estimator)
    return validate_data(estimator, _flattened(X, estimator.image_shape_)[0], reset=False, **options)


def _unflattened(rows: Rows, shape: ImageShape) -> Rows:
    return rows if shape is None else rows.reshape(len(rows), *shape)


def _readings_for(estimator: BaseEstimator, rows: Rows, levels: int | Readings) -> Readings:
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


def _typical_spread(sums: Scores) -> float:
    """How far a row's class sums typically lie apart."""
    return float(sums.std(1).mean()) or 1.0


def _warn_of_constant_features(first: Split) -> None:
    if readings := first.preparation.readings:
        names = readings.names or range(readings.features)
        if unused := [name for name, levels in zip(names, readings.levels, strict=True) if not levels]:
            warnings.warn(
                f"the first batch fixes the levels, and has one value of feature {listed(unused)}, which will never "
                "be used; start with more rows, or pass levels=QuantileThermometer().fit(rows).readings_",
                stacklevel=3,
            )


def _plain(value: Any) -> Any:
    """Converts the NumPy numbers that a grid search passes in."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
