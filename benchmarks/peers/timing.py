"""The clock, which is the same for every side. It counts the CPU time of the whole process."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from work import Work

Result = dict[str, Any]
"""For each of `train`, `predict` and `one`, the seconds an image and the number of images. Or else `why_not`."""
Predictor = Callable[[np.ndarray], Any]
FEWEST = 3


class CannotRunError(Exception):
    pass


class Side:
    """A library that holds the work's machine."""

    predictors: Sequence[Predictor]
    """Each of its ways to give the classes of some images. The fastest counts."""
    idle_seconds = 0.0
    """What a call costs with no image. It is left out of the rates, as few images would not spread it."""

    def epoch(self, bits: np.ndarray, labels: np.ndarray) -> Callable[[], object]:
        """Encodes the images, and gives a call that learns from each of them once."""
        raise NotImplementedError


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = call()
    return time.process_time() - started, result


def rate(call_for: Callable[[int], Callable[[], Any]], most: int, seconds: float, idle: float) -> tuple[Any, ...]:
    """Takes more and more images, until a call lasts about `seconds`. Gives its time an image, count and result."""
    count = 1
    while True:
        spent, result = timed(call_for(count))
        if count == most or (count >= FEWEST and spent - idle > seconds / 2):
            return (spent - idle) / count, count, result
        count = min(most, max(FEWEST, int(count * min(32, seconds / max(spent - idle, 1e-6)))))


def latency(predict: Predictor, images: np.ndarray, seconds: float) -> tuple[float, int]:
    """The median of calls on one image each."""
    predict(images[-1:])  # the first call may build an index, or compile
    times: list[float] = []
    while len(times) < min(len(images), 200) and sum(times) < seconds:
        times.append(timed(partial(predict, images[len(times)][None]))[0])
    return statistics.median(times), len(times)


def measure(side: Side, work: Work) -> Result:
    """Prediction comes first, while the clauses are still the same on every side."""
    seconds, idle, test = work.settings["seconds"], side.idle_seconds, work.test
    latencies = {way: latency(way, test, seconds / 4) for way in side.predictors}
    fastest = min(latencies, key=latencies.__getitem__)
    *predict, answers = rate(lambda n: partial(fastest, test[:n]), len(test), seconds, idle)
    *train, _ = rate(lambda n: side.epoch(work.train[:n], work.labels[:n]), len(work.train), seconds, idle)
    return {"train": train, "predict": predict, "one": latencies[fastest], "answers": np.asarray(answers).tolist()}


def serve(run: Callable[[Work], Result]) -> None:
    """A peer's whole program: it finds the work in the current folder, and leaves its result there."""
    try:
        result = run(Work.load(Path()))
    except CannotRunError as error:
        result = {"why_not": str(error)}
    Path("result.json").write_text(json.dumps(result))
