"""The CPU's training kernel on several shapes, and what bounds it: `python benchmarks/kernels.py CIFAR10 [--avx2]`.

It gives the CPU time of one clause's step in the second epoch, on one thread. Then it times matching alone, and a loop
that makes only the same loads from the tile: what matching would take if deciding cost nothing.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numba import njit

from clausewright import Split, load_dataset
from clausewright.arrays import Bytes, Words
from clausewright.parallel import no_progress
from clausewright.simd import LINE, Vector, inlined, load, nonzero_lanes, splat
from clausewright.trainer.augmentation import UNCHANGED
from clausewright.trainer.cpu.feedback import GROUP
from clausewright.trainer.cpu.learner import CpuLearner, blank_strings
from clausewright.trainer.cpu.matching import find_fired, stage
from clausewright.trainer.job import Job
from clausewright.trainer.machine import Machine
from clausewright.trainer.recipe import SpecialistRecipe

THERMOMETER = SpecialistRecipe(name="each", view="thermometer", window=5, clauses_per_class=2000, T=3000, s=5)
SHAPES = {  # recipe, classes, images, side
    "5×5 thermometer": (THERMOMETER, 10, 4000, 32),
    "100 clauses a class": (THERMOMETER.resized(100), 10, 4000, 32),
    "64,000 clauses a class": (THERMOMETER.resized(64_000), 2, 400, 32),
    "96×96": (THERMOMETER, 2, 400, 96),
    "10×10 window": (THERMOMETER.changed(view="adaptive-mean", window=10, T=500, s=10), 10, 4000, 32),
    "Flat HOG": (THERMOMETER.changed(view="hog", window="whole", T=50, s=10, weighted=False), 10, 4000, 32),
}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt"}
SAMPLES = 5

_stage, _find_fired = njit(lambda *arguments: stage(*arguments)), njit(lambda *arguments: find_fired(*arguments))


@inlined
def _load_groups(like: Vector, tile: Bytes, groups: Words) -> int:
    alive = 0
    for group in groups:
        match = ~like
        for entry in range(GROUP):
            match &= load(tile, group[entry], like)
        alive += nonzero_lanes(match) != 0
    return alive


@njit
def _loads(size: int, tile: Bytes, groups: Words) -> int:
    if size == LINE // 2:
        return _load_groups(splat(0, 8), tile, groups)
    return _load_groups(splat(0, 16), tile, groups) if size == LINE else _load_groups(splat(0, 32), tile, groups)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time."""
    times = []
    for _ in range(repeats):
        started = time.thread_time()
        work()
        times.append(time.thread_time() - started)
    return min(times)


def groups_tried(learner: CpuLearner, tile: Bytes, size: int) -> Words:
    """The offsets of every group of literals that matching the first class has to load."""
    fixed, bank, tried = learner._constants, learner._clauses, []
    spans, unfired = np.lib.stride_tricks.sliding_window_view(tile, size), np.arange(fixed.clauses_per_class)
    for at in range(0, fixed.span_bytes, size):
        clauses, match, first = unfired, spans[fixed.patches + at], 0
        while len(clauses):
            tried.append(bank.offsets[clauses, first : first + GROUP] + np.uint32(at))
            match, first = match & np.bitwise_and.reduce(spans[tried[-1]], axis=1), first + GROUP
            alive, finished = match.any(1), bank.listed[clauses] <= first
            unfired = np.setdiff1d(unfired, clauses[alive & finished])
            clauses, match = clauses[alive & ~finished], match[alive & ~finished]
    return np.concatenate(tried)


def measure(recipe: SpecialistRecipe, split: Split) -> str:
    job, count = Job.plan(recipe, split, seed=0), recipe.clauses_per_class
    machine = Machine(job.geometry, recipe, job.classes, seed=0)
    learner = CpuLearner(machine, blank_strings(machine.layout, 0), threads=1)
    learner.set_images(job.view, split.images, UNCHANGED.draw(np.arange(len(split)), split.image_shape))
    epochs = [seconds(partial(learner.learn, machine.draw_epoch(n, split.labels), no_progress)) for n in (1, 2)]

    fixed, tables, scratch = learner._constants, learner._tables, learner._teams[0]._scratches[0]
    size, matching, loads = next((each for each in (32, 64) if fixed.span_bytes <= each), 128), 0.0, 0.0
    for image in range(SAMPLES):
        _stage(learner._images, image, fixed, tables, scratch)
        match = partial(_find_fired, 0, count, scratch.fired[0], fixed, tables, learner._clauses, scratch)
        matching += seconds(match, 20) - seconds(partial(match.func, 0, 0, *match.args[2:]), 20)
        groups = groups_tried(learner, scratch.tile, size)
        loads += seconds(partial(_loads, size, scratch.tile, groups), 20)
        loads -= seconds(partial(_loads, size, scratch.tile, groups[:0]), 20)
    times = epochs[1] / (2 * len(split)), matching / SAMPLES, loads / SAMPLES
    digest = hashlib.sha256(machine.automata.data).hexdigest()[:8]
    return " | ".join([*(f"{1e9 * each / count:.1f} ns" for each in times), digest])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="CIFAR10")
    parser.add_argument("--avx2", action="store_true", help="compile for a CPU without AVX-512")
    arguments = parser.parse_args()
    if arguments.avx2:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | AVX2 | {"NUMBA_CACHE_DIR": cache}
            sys.exit(subprocess.call([sys.executable, __file__, arguments.data], env=environment))
    whole = load_dataset(arguments.data).train
    assert whole
    print("| Shape | A clause's step | Its matching | The loads alone | Automata |\n|---|--:|--:|--:|---|")
    for name, (recipe, classes, count, side) in SHAPES.items():
        kept = np.flatnonzero(whole.labels < classes)[:count]
        images = np.array([cv2.resize(image, (side, side)) for image in whole.images[kept]])
        print(f"| {name} | {measure(recipe, Split.from_arrays(images, whole.labels[kept]))} |", flush=True)


if __name__ == "__main__":
    main()
