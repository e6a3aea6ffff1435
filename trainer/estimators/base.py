"""What the classifiers share. Each says only which recipe its parameters make."""

import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from clausewright import ClausewrightError, Composite, Preparation, Readings, Split
from clausewright.arrays import Images, Integers
from clausewright.capture.quantiles import DEFAULT_LEVELS
from clausewright.datasets.labels import as_class_names, listed
from clausewright.errors import require
from clausewright.images import interpret_images
from clausewright.parallel import thread_count

from ..balance import Priors
from ..job import spread_sample
from ..kept import KeptMachines
from ..recipe import Recipe
from ..training import train
from .calibration import MOST_ROWS, Calibration, Scores, probabilities, spread
from .inputs import ImageShape, first_rows, later_rows, readings_for, unflattened

_HELD_OUT_SHARE = 0.25


class Classifier(ClassifierMixin, BaseEstimator, ABC):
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
        recipe, machines = self._recipe(split), KeptMachines()
        model = self._train(split, recipe.with_priors(self.priors), seed, machines)
        calibration = self._scored(model, split)
        if self.calibration == "held-out":
            with suppress(ClausewrightError):  # the rows are too few to hold any out, or to learn without them
                kept, held_out = spread_sample(split.with_related(), round(MOST_ROWS / _HELD_OUT_SHARE)).hold_out(
                    _HELD_OUT_SHARE
                )
                trial = self._train(kept, self._recipe(kept).with_priors(self.priors), seed, KeptMachines())
                factor = spread(calibration.sums) / spread(self._scored(trial, kept).sums)
                calibration = self._scored(trial, held_out).scaled(factor)
        return self._finish(machines, model, calibration)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """One more epoch of the same automata, on these rows. The first call needs `classes`, and fixes the levels."""
        if not self.__sklearn_is_fitted__():
            require(classes is not None, "classes must be passed on the first call to partial_fit; list all of them")
            split, machines = self._start(X, y, classes), KeptMachines()
            _warn_of_constant_features(split)
            recipe = replace(self._recipe(split).adjusted(epochs=1), compress=None)
            # A small batch is uneven by chance, and balancing it would leave some of its rows out.
            model = self._train(split, recipe.with_priors(self.priors or "data"), self._seed(), machines)
            return self._finish(machines, model, self._scored(model, split))
        require(
            classes is None or np.array_equal(unique_labels(classes), self.classes_),
            f"classes is not the same as at first ({listed(self.classes_)}); leave it out, or call fit",
        )
        (rows, labels), before = later_rows(self, X, y=y), self._machines.vote
        images = before.check_images(unflattened(rows, self.image_shape_))
        batch = self._split(images, labels, before.preparation, None if self.image_shape_ else rows)
        calibration = self._scored(before, batch)  # the rows are held out until they are learned
        if self.model_ is before:
            calibration = self._calibration.joined(calibration)
        self._machines.learn(batch, self.device, self._threads())
        after = self._machines.vote
        return self._finish(
            self._machines, after, calibration.scaled(after.multipliers.sum() / before.multipliers.sum())
        )

    def class_sums(self, X: ArrayLike) -> Integers:
        """The integers that `model_`, its Verilog and its C give: (rows, classes)."""
        inputs = unflattened(later_rows(self, X), self.image_shape_)
        return self.model_.class_sums(inputs, threads=self._threads())

    def decision_function(self, X: ArrayLike) -> Scores:
        """The class sums as floats, or for two classes the second's less the first's."""
        sums = self.class_sums(X).astype(np.float64)
        return sums[:, 1] - sums[:, 0] if len(self.classes_) == 2 else sums

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the greatest sum, or the first of those that tie."""
        best = self.class_sums(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> Scores:
        """The softmax of the class sums times `scale_`."""
        return probabilities(self.class_sums(X), self.scale_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _start(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> Split:
        self.__dict__.pop("model_", None)  # so that a fit that fails leaves no model that belongs to other classes
        require(
            self.calibration in ("held-out", "training"),
            f"calibration is {self.calibration!r}; use 'held-out' or 'training'",
        )
        (rows, labels), self.image_shape_ = first_rows(self, X, self.image_shape, y=y)
        check_classification_targets(labels)
        require(len(np.unique(labels)) >= 2, "y holds only one class; start with rows of two or more")
        self.classes_: NDArray[Any] = unique_labels(labels if classes is None else classes)
        if self.image_shape_:
            return self._split(interpret_images(unflattened(rows, self.image_shape_)), labels, Preparation())
        readings = readings_for(self, rows, DEFAULT_LEVELS if self.levels is None else self.levels)
        return self._split(readings.images(rows), labels, Preparation(capture=readings), rows)

    def _split(
        self, images: Images, labels: NDArray[Any], preparation: Preparation, table: NDArray[Any] | None = None
    ) -> Split:
        strays = np.unique(labels[~np.isin(labels, self.classes_)])
        require(not len(strays), f"y holds {listed(strays)}, but the classes are {listed(self.classes_)}")
        return Split(images, np.searchsorted(self.classes_, labels), as_class_names(self.classes_), preparation, table)

    def _train(self, split: Split, recipe: Recipe, seed: int, machines: KeptMachines) -> Composite:
        options: dict[str, Any] = {"device": self.device, "threads": self._threads(), "curve_images": 1, "quiet": True}
        return train(split, recipe, seed=seed, kept=machines, **options).model

    def _scored(self, model: Composite, split: Split) -> Calibration:
        sample = spread_sample(split, MOST_ROWS)
        return Calibration(model.class_sums(sample.images, threads=self._threads()).astype(np.float64), sample.labels)

    def _finish(self, machines: KeptMachines, model: Composite, calibration: Calibration) -> Self:
        self._machines, self._calibration = machines, calibration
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


def _warn_of_constant_features(first: Split) -> None:
    if isinstance(readings := first.preparation.capture, Readings):
        names = readings.names or range(readings.features)
        if unused := [name for name, levels in zip(names, readings.levels, strict=True) if not levels]:
            warnings.warn(
                f"the first batch fixes the levels, and has one value of feature {listed(unused)}, which will never "
                "be used; start with more rows, or pass levels=QuantileThermometer().fit(rows).readings_",
                stacklevel=3,
            )
