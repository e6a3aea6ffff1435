"""One Tsetlin machine, and a recipe's composite of them."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Readings, Split
from clausewright.errors import require

from ..balance import Priors
from ..recipe import Recipe, RecipeLike
from ..recipe_choice import recipe_for
from .base import Classifier
from .inputs import ImageShape

_IMAGE_LEVELS = 4
_WIDEST_WINDOW = 10


class TsetlinClassifier(Classifier):
    """One Tsetlin machine: flat on a table, and convolutional on images.

    `docs/estimators.md` lists the parameters. After `fit`, `model_` is the frozen `Composite`.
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


class CompositeClassifier(Classifier):
    """A recipe's specialists, trained and compressed as `train` does: by default `table` or, on images, `compact`.

    `docs/estimators.md` lists the parameters. After `fit`, `model_` is the frozen `Composite`.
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
        """One more epoch of every specialist. They then vote, as compression would fit them to these rows alone."""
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


def _plain(value: Any) -> Any:
    """Searches hand over NumPy's numbers."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
