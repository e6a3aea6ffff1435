"""The stages of `fit` that learn. Each keeps what it has finished, so that no run repeats it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from clausewright import Composite, Dataset
from clausewright.atomic import atomic_file
from clausewright.console import Console
from clausewright.errors import naming
from clausewright.trainer import Recipe, compress, train
from clausewright.trainer.checkpoints import Checkpoints
from clausewright.trainer.curves import SizePoint, read_sizes, size_paths

from ..goals.goal import Allowance, Goal


@dataclass(frozen=True)
class Stages:
    dataset: Dataset
    recipe: Recipe
    """Already sized for the data."""
    clauses: int | None
    mirror: bool | None
    seed: int
    device: str
    threads: int | None
    kept: Checkpoints
    console: Console

    def pool(self) -> Composite:
        """The recipe's specialists, uncompressed. Every board and rate starts from the same."""
        path = self.kept.path_for("pool", self._identity)
        if path.exists():
            self.console.say("Resuming: the specialists are trained.")
            return Composite.load(path)
        recipe = replace(self.recipe, compress=None)
        return train(self.dataset, recipe, output=path, mirror=self.mirror, **self._running).model

    def compressed(self, pool: Composite, goal: Goal) -> tuple[Composite, list[SizePoint]]:
        recipe = self.recipe.compressing(clauses=self.clauses).compress
        assert recipe
        settings = msgspec.structs.asdict(recipe)
        path, target = self.kept.path_for("model", self._identity, settings, goal.name), goal.target
        curve = size_paths(path).table
        if curve.exists() and path.exists() and target.fits(model := Composite.load(path)):
            self.console.say(f"Resuming: the model is compressed for {goal.name}.")
            return model, read_sizes(model, curve)
        if settings["augment"] == "auto":  # the specialists' training has tried that out
            settings["augment"] = pool.specialists[0].settings["augment"]
        announce = recipe.priors != self.recipe.specialists[0].priors  # or else the training has said it
        made = compress(pool, self.dataset, output=path, target=target, announce=announce, **settings, **self._running)
        return made.model, list(made.sizes)

    def allowance(self, goal: Goal) -> Allowance:
        """What earlier builds for `goal` showed."""
        path = self._allowance_path(goal)
        with naming(f"cannot read {path}; delete it"):
            return msgspec.json.decode(path.read_bytes(), type=Allowance) if path.exists() else Allowance()

    def keep_allowance(self, goal: Goal, allowance: Allowance) -> None:
        with atomic_file(self._allowance_path(goal)) as temporary:
            temporary.write_bytes(msgspec.json.encode(allowance))

    def _allowance_path(self, goal: Goal) -> Path:
        return self.kept.path_for("allowance", self._identity, self.clauses, goal.name).with_suffix(".json")

    @property
    def _identity(self) -> tuple[object, ...]:
        """Besides the images and their labels."""
        assert self.dataset.train
        split, tables = self.dataset.train, [each.table() for each in self.recipe.specialists]
        identity = tables, self.mirror, self.seed, split.class_names, split.preparation, self.dataset.held_out_from
        return (*identity, self.dataset.validation.digest()) if self.dataset.validation else identity

    @property
    def _running(self) -> dict[str, Any]:
        return {"seed": self.seed, "device": self.device, "threads": self.threads, "quiet": self.console.quiet}
