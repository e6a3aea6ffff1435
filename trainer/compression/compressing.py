"""`compress`: checks and settles what is asked, runs it, and saves the result."""

import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from clausewright import Composite, Dataset, Readings, Split
from clausewright.atomic import PathLike, atomic_file
from clausewright.console import Console
from clausewright.errors import require

from ..augmentation import Augmentation, AugmentationLike
from ..balance import Priors, announce_balancing
from ..checkpoints import open_checkpoints
from ..devices import local_worker
from ..job import as_dataset, check_classes, training_split
from ..memory import check_can_compress
from ..recipe import checked
from ..recipe_choice import recipe_for
from ..settling import settle, with_mirror
from .running import Run, priors_of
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
    priors: Priors | None = None,
    tail: bool = True,
    announce: bool = True,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    quiet: bool = False,
) -> Compression:
    """Refits, prunes, refines and rounds `model` to at most `clauses`, on `data`'s training split.

    It never learns what was held out of `model`, and keeps the model's `priors` unless others are given.
    The test split is used only for the curve, which with `tail` goes on below that size. With `output`,
    the model is saved there, the curve beside it, and the same call resumes after any interruption. The model does
    not depend on `device` or `threads`.

    With `target`, it keeps the views, planes and clauses that make the best model to fit it. Without `announce`, it
    does not say that uneven classes get an equal say.
    """
    started, console = time.perf_counter(), Console(quiet)
    priors = priors or priors_of(model)
    settings = {"clauses": clauses, "bits": bits, "literals": literals, "rounds": rounds, "refine": refine}
    recipe = checked(CompressionRecipe, settings | {"twins": twins, "augment": augment, "priors": priors})
    model, data = _with_data(model, as_dataset(data))
    train = training_split(data)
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
        augmentation = settle(
            with_mirror(recipe.augment, mirror), train, data.validation, window, worker, seed, console, recipe.priors
        )
        recipe = structs.replace(recipe, augment=augmentation)
        run = Run(model, data, recipe, worker, seed, checkpoints, console, target)
        compressed, sizes = run.finish(tail)
        if output is not None:
            with atomic_file(output) as unfinished:
                compressed.save(unfinished)
                write_sizes(sizes, unfinished)
            run.discard_checkpoint()
    return Compression(compressed, sizes, augmentation, worker.device, time.perf_counter() - started, run.selection)


def _with_data(model: Composite, data: Dataset) -> tuple[Composite, Dataset]:
    """The model with a record that includes `data`, and the data as that model may use it."""

    def adapted(split: Split | None) -> Split | None:
        if split is None:
            return None
        if split.table is not None and isinstance(model.capture, Readings) and split.preparation != model.preparation:
            split = split.with_readings(model.capture)
        model.check_images(split.images[:1])
        return replace(split, preparation=model.preparation).known_as(split).with_classes(model.class_names)

    training_split(data)
    record, data = model.provenance_for(data), data.divided_as(model)
    require(data.train, "all of this data was held out to test the model; give its training data too")
    data = Dataset(
        adapted(record.in_order(training_split(data))), adapted(data.test), adapted(data.validation), data.held_out_from
    )
    if not all(record.knows(split).all() for split in (data.train, data.test, data.validation) if split):
        record = record.joined(replace(data.provenance, preparation=record.preparation))
    return replace(model, provenance=record, held_out_from=None), data.without_repeats(record)


def _useful_clauses(train: Split) -> int:
    """As many as `train` would give by default. Grown past that, a model gains little for what it costs."""
    recipe = recipe_for(None, train).compress
    return (recipe and recipe.clauses) or 0
