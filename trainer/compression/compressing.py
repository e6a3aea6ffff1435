"""`compress`: checks and settles what is asked, runs it, and saves the result."""

import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from clausewright import Composite, Dataset, Split
from clausewright.atomic import PathLike, atomic_file
from clausewright.console import Console

from ..augmentation import Augmentation, AugmentationLike
from ..balance import Priors, announce_balancing
from ..checkpoints import open_checkpoints
from ..devices import local_worker
from ..job import check_classes, training_split
from ..memory import check_can_compress
from ..recipe import checked
from ..recipe_choice import recipe_for
from ..settling import settle, with_mirror
from .running import Run
from .selection import Selection
from .settings import CompressionRecipe
from .sizes import SizePoint, write_sizes
from .target import Target


@dataclass(frozen=True)
class Compression:
    model: Composite
    sizes: tuple[SizePoint, ...]
    """From the most clauses to the fewest."""
    augmentation: Augmentation
    device: str
    seconds: float
    selection: Selection | None = None
    """What was kept for the target, if there was one."""


def compress(
    model: Composite,
    data: Dataset | Split,
    clauses: int | None = None,
    *,
    output: PathLike | None = None,
    target: Target | None = None,
    bits: int = 4,
    literals: int = 12,
    rounds: int = 16,
    refine: bool = True,
    twins: bool = False,
    augment: AugmentationLike | dict[str, object] = "auto",
    mirror: bool | None = None,
    priors: Priors = "equal",
    tail: bool = True,
    announce: bool = True,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    quiet: bool = False,
) -> Compression:
    """Refits, prunes, refines and rounds `model` to at most `clauses`, on `data`'s training split.

    The test split is used only for the curve, which with `tail` goes on below that size. With `output`,
    the model is saved there, the curve beside it, and the same call resumes after any interruption. The model does
    not depend on `device` or `threads`.

    With `target`, it keeps the views, planes and clauses that make the best model to fit it. Without `announce`, it
    does not say that uneven classes get an equal say.
    """
    started, console = time.perf_counter(), Console(quiet)
    settings = {"clauses": clauses, "bits": bits, "literals": literals, "rounds": rounds, "refine": refine}
    recipe = checked(CompressionRecipe, settings | {"twins": twins, "augment": augment, "priors": priors})
    train, test = training_split(data), data.test if isinstance(data, Dataset) else None
    model.check_images(train.images[:1])
    train = replace(train, preparation=model.preparation)
    train, test = train.with_classes(model.class_names), test and test.with_classes(model.class_names)
    check_classes(train)
    worker = local_worker(device, threads)
    if target and recipe.clauses is None:
        recipe = structs.replace(recipe, clauses=max(model.clause_count, _useful_clauses(train)))
    parts = [specialist.clauses for specialist in model.specialists]
    banks = [(part.geometry, len(part), int(part.lengths.max())) for part in parts]
    check_can_compress([specialist.view for specialist in model.specialists], banks, recipe.clauses, train, worker)

    with nullcontext() if output is None else open_checkpoints(Path(output), train) as checkpoints:
        first = model.specialists[0]
        window = first.view, first.clauses.geometry
        if announce:
            announce_balancing(train, recipe.priors, console)
        augmentation = settle(with_mirror(recipe.augment, mirror), train, window, worker, seed, console, recipe.priors)
        recipe = structs.replace(recipe, augment=augmentation)
        run = Run(model, train, test, recipe, worker, seed, checkpoints, console, target)
        compressed, sizes = run.finish(tail)
        if output is not None:
            with atomic_file(output) as unfinished:
                compressed.save(unfinished)
                write_sizes(sizes, unfinished)
            run.discard_checkpoint()
    return Compression(compressed, sizes, augmentation, worker.device, time.perf_counter() - started, run.selection)


def _useful_clauses(train: Split) -> int:
    """As many as `train` would give by default. Grown past that, a model gains little for what it costs."""
    recipe = recipe_for(None, train).compress
    return (recipe and recipe.clauses) or 0
