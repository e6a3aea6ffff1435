"""TMU's side. PyPI has this release only as a wheel, which was built with -O3 for any x86-64."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from timing import Result, Side, measure, serve, timed
from work import Work


def blank_machine(work: Work, **options: Any) -> Any:
    logging.disable()  # it logs a traceback where there is no PyCUDA
    from tmu.models.classification.vanilla_classifier import TMClassifier

    return TMClassifier(
        *work.size,
        max_included_literals=work.settings["budget"],
        weighted_clauses=work.settings["weighted"],
        patch_dim=None if work.flat else (work.settings["window"],) * 2,
        platform="CPU",
        seed=1,
        **options,
    )


class Tmu(Side):
    def __init__(self, work: Work) -> None:
        # Sharing a step's random bits among the clauses is faster, and is much like our pool of coins.
        self.machine = machine = blank_machine(work, reuse_random_feedback=1)
        machine.init(work.train[:1], np.arange(len(work.weights)))
        for owner, automata in enumerate(np.split(work.automata, len(work.weights))):
            machine.clause_banks[owner].clause_bank[:] = automata.ravel()
            machine.weight_banks[owner].weights[:] = work.weights[owner]
        self.predictors = [partial(self.predict, incremental) for incremental in (True, False)]

    def predict(self, incremental: bool, bits: np.ndarray) -> np.ndarray:
        for _, bank in self.machine.clause_banks.items():
            bank.incremental = incremental
        self.machine.test_encoder_cache.array_hash = None  # images to predict are new ones
        return self.machine.predict(bits)

    def epoch(self, bits: np.ndarray, labels: np.ndarray) -> Callable[[], object]:
        words = bits.astype(np.uint32)
        self.machine.train_encoder_cache.get_encoded_data(words, self.machine.clause_banks[0].prepare_X)
        return partial(self.machine.fit, words, labels.astype(np.uint32))


def from_blank(work: Work) -> Result:
    machine, epochs = blank_machine(work), work.settings["epochs"]
    bits, labels = work.train.astype(np.uint32), work.labels.astype(np.uint32)
    spent = sum(timed(partial(machine.fit, bits, labels))[0] for _ in range(epochs))
    steps = epochs * len(bits)
    return {"train": (spent / steps, steps), "answers": machine.predict(work.test).tolist()}


if __name__ == "__main__":
    serve(lambda work: from_blank(work) if work.settings["blank"] else measure(Tmu(work), work))
