"""Our side. It also trains the machine that the peers start from."""

import statistics
from functools import partial

import numpy as np
from rows import Row
from timing import Result, latency, timed
from work import Work

from clausewright import Composite, Dataset, Split
from clausewright.parallel import batches, no_progress
from clausewright.trainer import Recipe, train
from clausewright.trainer.augmentation import UNCHANGED
from clausewright.trainer.devices import Worker
from clausewright.trainer.job import Job
from clausewright.trainer.machine import SLICES, Machine, pack_words


class Ours:
    def __init__(self, row: Row, dataset: Dataset) -> None:
        assert dataset.train and dataset.test
        split = row.prepare(dataset.train[: row.warm_up + row.timed])
        self.row, self.warm_up, self.train = row, split[: row.warm_up], split[row.warm_up :]
        self.test = row.prepare(dataset.test[: row.tests])
        self.job = Job.plan(row.recipe, split, seed=0)
        self.machine = Machine(self.job.geometry, row.recipe, self.job.classes, seed=0)
        if row.warm_up:
            self._learn(self.warm_up, 1)

    def _learn(self, split: Split, number: int) -> float:
        """The seconds of one epoch, once the images are packed."""
        learner = Worker(threads=1).learner(self.machine)
        transforms = UNCHANGED.draw(np.arange(len(split)), split.image_shape, 0, number, "transforms")
        learner.set_images(self.job.view, split.images, transforms)
        return timed(lambda: learner.learn(self.machine.draw_epoch(number, split.labels), no_progress))[0]

    def work(self, seconds: float) -> Work:
        """The machine as it stands, and the images as bits."""
        machine, literals = self.machine, self.job.geometry.literals
        automata = np.empty((machine.clause_count, -(-literals // 32), SLICES), np.uint32)
        for part in batches(len(automata), 256):
            bits = machine.layout.unpack_literals(machine.automata[part])
            automata[part] = pack_words(bits, automata.shape[1]).transpose(0, 2, 1)
        settings = self.row.recipe.table() | {"classes": machine.classes, "literals": literals, "seconds": seconds}
        settings["blank"] = not self.row.warm_up
        warm_up = self.warm_up if self.row.flat else self.train[:1]
        weights = machine.weights.reshape(machine.classes, -1)
        images = self._bits(self.train), self.train.labels, self._bits(self.test), self._bits(warm_up), warm_up.labels
        return Work(settings, automata, weights, *images)

    def _bits(self, split: Split) -> np.ndarray:
        bits = np.ascontiguousarray(self.job.view.planes(split.images).transpose(0, 2, 3, 1), np.uint8)
        return bits.reshape(len(bits), -1) if self.row.flat else bits

    def measure(self, seconds: float) -> Result:
        if not self.row.warm_up:
            return self._measure_from_blank()
        specialist = self.job.freeze(self.machine.automata, self.machine.weights)
        model = Composite(self.test.image_shape, self.train.class_names, (specialist,))
        predict, images = partial(model.predict, threads=1), self.test.images
        answers = predict(images)
        batch = statistics.median(timed(partial(predict, images))[0] for _ in range(3))
        return {
            "predict": (batch / len(images), len(images)),
            "one": latency(predict, images, seconds / 4),
            "train": (self._learn(self.train, 2) / len(self.train), len(self.train)),
        } | self._scored(answers)

    def _measure_from_blank(self) -> Result:
        """The whole of `train`, from pixels to a frozen model."""
        recipe, options = Recipe((self.row.recipe,)), {"device": "cpu", "threads": 1, "curve_images": 1, "quiet": True}
        train(self.train[:50], recipe, clauses_per_class=2, **options)  # compiles the kernels, or loads them
        spent, training = timed(lambda: train(self.train, recipe, **options))
        steps = len(self.train) * self.row.recipe.epochs
        return {"train": (spent / steps, steps)} | self._scored(training.model.predict(self.test.images, threads=1))

    def _scored(self, answers: np.ndarray) -> Result:
        return {"answers": answers.tolist(), "labels": self.test.labels.tolist()}
