"""Runs a compression from end to end, with its checkpoint and its curve."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from clausewright import Composite, Dataset, Geometry, Split
from clausewright.atomic import PathLike, atomic_file
from clausewright.console import Console
from clausewright.errors import require
from clausewright.parallel import no_progress
from clausewright.views import View

from ..augmentation import Augmentation, AugmentationLike, as_augmentation
from ..balance import Priors, announce_balancing
from ..checkpoints import Checkpoints, open_checkpoints
from ..devices import Worker, local_worker
from ..job import CHECKPOINT_SECONDS, check_classes, spread_sample, training_split
from ..memory import available_memory, check_gpu_can_refit, check_room
from ..recipe import checked
from ..settling import settle, with_mirror
from ..tables import recipe_for
from . import checkpoint
from .bank import Bank, clause_count
from .compressor import Compressor, epoch_length
from .fitter import Fitter
from .footprint import peak_bytes
from .refit import Fit
from .schedule import plan, plan_tail, preview
from .selection import Selection
from .settings import CompressionRecipe
from .simplification import simplified, without_silent
from .sizes import SizePoint, write_sizes
from .target import Target

_TRAIN_IMAGES, _TEST_IMAGES = 2048, 10_000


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
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    quiet: bool = False,
) -> Compression:
    """Refits, prunes, refines and rounds `model` to at most `clauses`, on `data`'s training split.

    The test split is used only for the curve, which with `tail` goes on below that size. With `output`,
    the model is saved there, the curve beside it, and the same call resumes after any interruption. The model does
    not depend on `device` or `threads`.

    With `target`, it keeps the views, planes and clauses that make the best model to fit it.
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
    check_memory([specialist.view for specialist in model.specialists], banks, recipe, train, worker)

    with nullcontext() if output is None else open_checkpoints(Path(output), train) as checkpoints:
        first = model.specialists[0]
        window = first.view, first.clauses.geometry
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


def check_memory(
    views: Sequence[View],
    banks: Sequence[tuple[Geometry, int, int]],
    recipe: CompressionRecipe,
    train: Split,
    worker: Worker,
) -> None:
    needed = peak_bytes(banks, recipe.clauses or 0, train, worker.threads)
    check_room("compression", needed, available_memory(), "this host")
    check_gpu_can_refit(views, max(recipe.clauses or 0, sum(count for _, count, _ in banks)), train, worker)


class Run:
    def __init__(
        self,
        model: Composite,
        train: Split,
        test: Split | None,
        recipe: CompressionRecipe,
        worker: Worker,
        seed: int,
        checkpoints: Checkpoints | None,
        console: Console,
        target: Target | None = None,
    ) -> None:
        banks = [Bank.of(specialist, model.classes) for specialist in model.specialists]
        self._banks = without_silent(simplified(banks, model.image_shape[2])[0])
        require(clause_count(self._banks), "no clause of this model tells one image from another; train it for longer")
        self._seed, self._worker, self._console = seed, worker, console
        # With no target, a run has the name that it had in every release.
        identity = checkpoint.banks_digest(self._banks), recipe, seed, *([target.name] if target else [])
        self._path = checkpoints.path_for(*identity) if checkpoints else None
        self._selection_path = checkpoints.path_for(*identity, "selection") if checkpoints else None
        self._scored = spread_sample(train, _TRAIN_IMAGES), test and spread_sample(test, _TEST_IMAGES)
        feed = worker.feed(train.images)
        recipe = structs.replace(recipe, clauses=recipe.clauses or clause_count(self._banks))
        self._compressor = Compressor(model, train, recipe, as_augmentation(recipe.augment), feed, worker.threads)
        self._fitter = target and Fitter(
            target, self._banks, self._compressor, worker, seed, self._selection_path, console
        )
        self.selection = self._fitter.selection if self._fitter else None

    def finish(self, tail: bool) -> tuple[Composite, tuple[SizePoint, ...]]:
        """With `tail`, the curve goes on below the model's size."""
        compressor, fitter = self._compressor, self._fitter
        banks = fitter.chosen_banks() if fitter else self._banks
        start = clause_count(banks)
        steps = plan(start, fitter.selection.size if fitter else compressor.most_learned, compressor.recipe)
        more = plan_tail(steps[-1].size, compressor.model.classes, compressor.recipe) if tail else []
        done, fit, sizes = 0, compressor.start(banks), list[SizePoint]()
        twins = " and their twins" * (compressor.copies == 2)
        self._console.say(f"Compressing {start:,} clauses to {steps[-1].size:,}{twins}, on {self._worker.device}.")
        if compressor.recipe.twins and compressor.copies == 1:
            self._console.say("There will be no twins, as they need mirroring, streaming views and two clauses.")
        if self._path and self._path.exists():
            done, fit, sizes = checkpoint.load(self._path, fit, len(steps))
            self._console.say(f"Resuming: {done} of {len(steps)} epochs are done.")

        images = (len(steps) + len(more) - done) * epoch_length(len(compressor.train))
        with self._console.bar("Compressing", images) as progress:
            saved = time.monotonic()
            for number, step in enumerate(steps[done:], done + 1):
                fit = compressor.take(
                    fit, fitter.resized(step, fit) if fitter else step, progress, self._seed, "compress", number
                )
                if step.on_curve:
                    sizes.append(self._preview(fit))
                if self._path and (number == len(steps) or time.monotonic() - saved >= CHECKPOINT_SECONDS):
                    checkpoint.save(self._path, number, fit, sizes)
                    saved = time.monotonic()
            model, fit = fitter.finished(fit) if fitter else (compressor.freeze(fit), fit)
            fit = replace(fit, unit=0.0)
            sizes.append(self._measure(model))
            for number, step in enumerate(more):
                if fitter and step.size >= clause_count(fit.banks):
                    continue
                fit = compressor.take(fit, step, progress, self._seed, "tail", number)
                sizes.append(self._preview(fit))
        return model, tuple(sorted(sizes, key=lambda point: -point.clauses))

    def discard_checkpoint(self) -> None:
        for path in filter(None, (self._path, self._selection_path)):
            path.unlink(missing_ok=True)

    def _preview(self, fit: Fit) -> SizePoint:
        calm = self._compressor.take(fit, preview(clause_count(fit.banks)), no_progress, self._seed, "preview")
        return self._measure(self._compressor.freeze(calm))

    def _measure(self, model: Composite) -> SizePoint:
        train, test = (
            float((model.predict(split.images, threads=self._worker.threads) == split.labels).mean()) if split else None
            for split in self._scored
        )
        literals = sum(len(specialist.clauses.literals) for specialist in model.specialists)
        return SizePoint(model.clause_count, literals, train or 0.0, test)
