"""Takes a compression through its epochs, with its checkpoint and its curve. `train` and `compress` both end here."""

import time
from dataclasses import replace

from msgspec import structs

from clausewright import Composite, Dataset, Specialist
from clausewright.console import Console
from clausewright.errors import require
from clausewright.parallel import no_progress

from ..augmentation import as_augmentation
from ..balance import Priors
from ..checkpoints import Checkpoints
from ..devices import Worker
from ..job import CHECKPOINT_SECONDS, spread_sample, training_split
from . import checkpoint
from .bank import Bank, clause_count
from .compressor import Compressor, epoch_length
from .fitter import Fitter
from .refit import Fit
from .schedule import plan, plan_tail, preview
from .settings import CompressionRecipe
from .simplification import simplified, without_silent
from .sizes import SizePoint
from .target import Target

_TRAIN_IMAGES, _TEST_IMAGES = 2048, 10_000


def priors_of(model: Composite) -> Priors:
    return "data" if model.specialists[0].settings.get("priors") == "data" else "equal"


def _with_priors(specialist: Specialist, priors: Priors) -> Specialist:
    """Recorded as a recipe's are, so that the next compression keeps them."""
    settings = {key: value for key, value in specialist.settings.items() if key != "priors"}
    return replace(specialist, settings=settings | ({} if priors == "equal" else {"priors": priors}))


class Run:
    def __init__(
        self,
        model: Composite,
        data: Dataset,
        recipe: CompressionRecipe,
        worker: Worker,
        seed: int,
        checkpoints: Checkpoints | None,
        console: Console,
        target: Target | None = None,
    ) -> None:
        train, test = training_split(data), data.test
        banks = [Bank.of(_with_priors(each, recipe.priors), model.classes) for each in model.specialists]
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
        self._compressor = Compressor(
            model, train, recipe, as_augmentation(recipe.augment), feed, worker.threads, data.validation
        )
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
        return SizePoint(model.clause_count, model.literal_count, train or 0.0, test)
