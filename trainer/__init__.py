"""Learns specialists from labelled images, on a CPU or a GPU."""

from typing import TYPE_CHECKING, Any

from .compression.running import Compression, compress
from .compression.settings import CompressionRecipe
from .compression.simplification import simplify
from .compression.target import Target
from .recipe import Recipe, SpecialistRecipe, built_in_recipes, load_recipe
from .tables import default_recipe
from .training import Training, train

if TYPE_CHECKING:
    from .search import Tuning, tune


def __getattr__(name: str) -> Any:
    """Only tuning needs Optuna, which is slow to import and which a training host may lack."""
    if name not in ("Tuning", "tune"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import search

    return getattr(search, name)


__all__ = [
    "Compression",
    "CompressionRecipe",
    "Recipe",
    "SpecialistRecipe",
    "Target",
    "Training",
    "Tuning",
    "built_in_recipes",
    "compress",
    "default_recipe",
    "load_recipe",
    "simplify",
    "train",
    "tune",
]
