"""Chooses a recipe for the data, and makes it suit them. A table's "pixels" are counts of levels."""

from dataclasses import replace

from clausewright import Readings, Split
from clausewright.errors import require

from .recipe import Recipe, RecipeLike, load_recipe
from .sizing import sized


def default_recipe(train: Split) -> Recipe:
    return load_recipe("table" if train.is_table else "compact")


def recipe_for(recipe: RecipeLike | None, train: Split) -> Recipe:
    """`recipe`, or else the default, sized for `train`. On a table, a plain thermometer has a plane for each count."""
    chosen = default_recipe(train) if recipe is None else load_recipe(recipe)
    if isinstance(readings := train.preparation.capture, Readings):
        most = max(map(len, readings.levels))
        require(most, "every feature has one value in all of the training rows, so there is nothing to learn")
        view = {"name": "thermometer", "levels": list(range(1, most + 1))}
        specialists = (each.changed(view=view) if each.view == "thermometer" else each for each in chosen.specialists)
        chosen = replace(chosen, specialists=tuple(specialists))
    return sized(chosen, train)
