"""Makes a recipe suit the size of a data set and of its images."""

import math
from dataclasses import replace

from clausewright import Split

from .recipe import Recipe, SpecialistRecipe

_CLASSES = 10
_FEWEST_CLAUSES = 10  # a class
_MOST_STRETCH = 6


def sized(recipe: Recipe, train: Split) -> Recipe:
    """Clauses grow with the square root of the images, up to `sized_for`, and of the classes. Few images get more
    epochs, and many get fewer.
    """
    if recipe.sized_for is None:
        return recipe
    share, classes = len(train) / recipe.sized_for, len(train.class_names) / _CLASSES
    total = math.sqrt(min(share, 1) * classes)
    stretch = min(_MOST_STRETCH, 1 / math.sqrt(share))

    def adapt(specialist: SpecialistRecipe) -> SpecialistRecipe:
        clauses = max(_FEWEST_CLAUSES, 2 * round(specialist.clauses_per_class * total / classes / 2))
        window, (height, width, _) = specialist.window, specialist.view_shape(train.image_shape)
        if window != "whole":
            rows, columns = (window, window) if isinstance(window, int) else window
            window = window if rows <= height and columns <= width else (min(rows, height), min(columns, width))
        return specialist.resized(clauses).changed(window=window, epochs=math.ceil(specialist.epochs * stretch))

    adapted = replace(recipe, specialists=tuple(map(adapt, recipe.specialists)), sized_for=None)
    return adapted.with_compression_scaled(total)
