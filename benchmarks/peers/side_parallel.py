"""pyTsetlinMachineParallel's side. It has no budget of literals, and it clips class sums before comparing them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pyTsetlinMachineParallel import tm
from timing import Side, measure, serve, timed
from work import Work


class Parallel(Side):
    def __init__(self, work: Work) -> None:
        classes, clauses = work.weights.shape
        self.last_class, weighted = classes - 1, work.settings["weighted"]
        if work.flat:
            self.machine = tm.MultiClassTsetlinMachine(*work.size, weighted_clauses=weighted)
        else:
            window = (work.settings["window"],) * 2
            self.machine = tm.MultiClassConvolutionalTsetlinMachine2D(*work.size, window, weighted_clauses=weighted)
        self._encode(work.train[:1])
        self.handle = self.machine.mc_tm if work.flat else self.machine.mc_ctm
        order = np.arange(clauses).reshape(2, -1).T.ravel()  # its clauses are positive and negative by turns
        for owner, automata in enumerate(np.split(work.automata, classes)):
            weights = np.abs(work.weights[owner, order]).astype(np.uint32)
            tm._lib.mc_tm_set_state(self.handle, owner, weights, automata[order].ravel())
        self.predictors = [self.machine.predict]
        # Each call sets up a spare machine for each thread.
        self.idle_seconds = min(timed(partial(self.machine.predict, work.test[:0]))[0] for _ in range(2))

    def _encode(self, bits: np.ndarray) -> np.ndarray:
        self.machine.fit(bits, np.full(len(bits), self.last_class), epochs=0, incremental=True)
        return self.machine.encoded_X

    def epoch(self, bits: np.ndarray, labels: np.ndarray) -> Callable[[], object]:
        return partial(tm._lib.mc_tm_fit, self.handle, self._encode(bits), labels.astype(np.uint32), len(bits), 1)


if __name__ == "__main__":
    serve(lambda work: measure(Parallel(work), work))
