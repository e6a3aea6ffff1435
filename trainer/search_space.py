"""The settings that `tune` tries: the paper's, and the literal budget."""

from dataclasses import replace
from typing import Any

from optuna.trial import BaseTrial

from clausewright import Split

from .job import Job
from .recipe import SpecialistRecipe

_LARGEST_WINDOW = 32
_T_PER_CLAUSE = 1.5  # the paper searches T up to 3,000 at 2,000 clauses
_S = (1.0, 10.0)
_BUDGETS = (4, 64)


class SearchSpace:
    """The paper's ranges, widened where need be to hold the specialist's own settings, which are tried first."""

    def __init__(self, specialist: SpecialistRecipe, train: Split, seed: int) -> None:
        self._image_shape = train.image_shape
        self.first_trial: dict[str, Any] = {
            "weighted": specialist.weighted,
            "T": specialist.T,
            "s": specialist.s,
            "budget": specialist.budget or _BUDGETS[1],
        }
        # A flat machine stays flat, and a window that is not square keeps its shape.
        if isinstance(specialist.window, int):
            self._largest_window = min(
                max(_LARGEST_WINDOW, specialist.window), *specialist.view_shape(train.image_shape)[:2]
            )
            self.first_trial["window"] = min(specialist.window, self._largest_window)
        self.start = Job.plan(specialist.changed(**self.first_trial), train, seed)

    def suggest(self, trial: BaseTrial) -> Job:
        own = self.start.recipe
        settings = {
            "weighted": trial.suggest_categorical("weighted", [False, True]),
            "T": trial.suggest_int("T", 1, max(own.T, round(_T_PER_CLAUSE * own.clauses_per_class))),
            "s": trial.suggest_float("s", _S[0], max(own.s, _S[1])),
            "budget": trial.suggest_int("budget", min(own.budget, _BUDGETS[0]), max(own.budget, _BUDGETS[1]), log=True),
        }
        if "window" in self.first_trial:
            settings["window"] = trial.suggest_int("window", 1, self._largest_window)
        recipe = own.changed(**settings)
        return replace(self.start, recipe=recipe, geometry=recipe.geometry(self._image_shape))
