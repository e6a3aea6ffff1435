"""Trains, tunes and compresses models from labelled images, on a CPU or a GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .compression.selection import Target
from .compression.simplification import simplify
from .compressor import Compression, compress
from .devices import on_device
from .recipe import CompressionRecipe, Recipe, SpecialistRecipe, built_in_recipes, default_recipe, load_recipe
from .training import Training, train

if TYPE_CHECKING:
    from .estimators import CompositeClassifier, QuantileThermometer, TsetlinClassifier, ViewTransformer
    from .tuning import Tuning, tune

_LAZY = dict.fromkeys(("Tuning", "tune"), ".tuning") | dict.fromkeys(
    ("CompositeClassifier", "QuantileThermometer", "TsetlinClassifier", "ViewTransformer"), ".estimators"
)


def __getattr__(name: str) -> Any:
    """Only tuning needs Optuna, and only the estimators scikit-learn. Both are slow to import."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)


__all__ = [
    "CompositeClassifier",
    "Compression",
    "CompressionRecipe",
    "QuantileThermometer",
    "Recipe",
    "SpecialistRecipe",
    "Target",
    "Training",
    "TsetlinClassifier",
    "Tuning",
    "ViewTransformer",
    "built_in_recipes",
    "compress",
    "default_recipe",
    "load_recipe",
    "on_device",
    "simplify",
    "train",
    "tune",
]
