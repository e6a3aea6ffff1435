"""The epochs of a compression, in order."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

import numpy as np

from .settings import CompressionRecipe

_STEEPEST = 1.5  # the most by which one round divides the clauses
_ALWAYS_REFINED = 30_000
_FIXED_SHARES = (0.5, 0.75, 0.9)
_ROUND_PACES, _FIXING_PACES = (1.0, 0.3), (0.3, 0.1)
_FEW_CLAUSES = 3000
_CURVE_RATIO = 1.25
_TRIAL_MULTIPLES = (5, 2)


class Sizing(Enum):
    """Where a step's size comes from, if the model must fit a target."""

    PLANNED = auto()
    MEASURED = auto()
    """As many clauses as fit."""
    HELD = auto()
    """As many as there are."""


@dataclass(frozen=True)
class Step:
    """Prunes to `size`, refits for an epoch, refines `sweeps` times, and grows to `size`."""

    size: int
    paces: tuple[float, float]
    sparse: bool = False
    sweeps: int = 0
    shorten: bool = False
    grow: bool = False
    fixed_share: float = 0.0
    """Of the clauses, whose weights are rounded first and then left alone."""
    on_curve: bool = False
    sizing: Sizing = Sizing.PLANNED


def plan(start: int, target: int, recipe: CompressionRecipe) -> list[Step]:
    """From `start` clauses to a finished model of `target`."""
    held = recipe.rounds // 4
    changing = max(recipe.rounds - held, math.ceil(abs(math.log(start / target, _STEEPEST))))
    sizes = [*np.rint(np.geomspace(start, target, changing + 1)[1:]).astype(int).tolist(), *[target] * held]
    steps = plan_ranking(start, on_curve=start != target)
    shown = start
    sizings = [*[Sizing.PLANNED] * changing, Sizing.MEASURED, *[Sizing.HELD] * held]
    for size, sizing in zip(sizes, sizings, strict=False):
        # Far above the target, most clauses will go whatever is done for them.
        near = size <= max(_ALWAYS_REFINED, 3 * target)
        sweeps = _sweeps(size) * (near and recipe.refine)
        sparse, grow = start > target, sweeps > 0 and size <= target
        on_curve = _CURVE_RATIO * target <= size <= shown / _CURVE_RATIO
        shown = size if on_curve else shown
        steps.append(Step(size, _ROUND_PACES, sparse, sweeps, near, grow, on_curve=on_curve, sizing=sizing))
    settling = np.linspace(1, 0, 4 + recipe.rounds // 4).tolist()
    steps += [
        Step(target, paces, sizing=Sizing.HELD if number else Sizing.MEASURED)
        for number, paces in enumerate(pairwise(settling))
    ]
    return steps + [Step(target, _FIXING_PACES, fixed_share=share, sizing=Sizing.HELD) for share in _FIXED_SHARES]


def plan_ranking(size: int, on_curve: bool = False) -> list[Step]:
    """The first refit, which shows what each clause is worth."""
    return [Step(size, (0.1, 1.0)), Step(size, _ROUND_PACES, on_curve=on_curve)]


def plan_trial(size: int, recipe: CompressionRecipe) -> list[Step]:
    """From refitted clauses to a rough model of `size`."""
    steps = [Step(times * size, _ROUND_PACES, sparse=True) for times in _TRIAL_MULTIPLES]
    return [*steps, Step(size, _ROUND_PACES, True, int(recipe.refine), True, recipe.refine), preview(size)]


def trim(size: int) -> Step:
    """Takes a few clauses from a finished model."""
    return Step(size, _FIXING_PACES, fixed_share=_FIXED_SHARES[-1])


def preview(size: int) -> Step:
    """A side step that calms the weights, so that a point on the curve is nearer to what a finished model gives."""
    return Step(size, (0.5, 0.0))


def plan_tail(start: int, classes: int, recipe: CompressionRecipe) -> list[Step]:
    """On from the finished model, quickly, to show what smaller ones would give."""
    count = max(0, math.floor(math.log(start / (2 * classes), _STEEPEST)))
    sizes = [round(start / _STEEPEST**step) for step in range(1, count + 1)]
    return [Step(size, _ROUND_PACES, True, _sweeps(size) * recipe.refine, on_curve=True) for size in sizes]


def _sweeps(size: int) -> int:
    """For a small model, an epoch's views cost more than refining does."""
    return int(np.clip(_FEW_CLAUSES // size, 1, 4))
