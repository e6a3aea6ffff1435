"""How training and prediction scale with CPU threads: `python benchmarks/scaling.py [DATA] [--threads N…]`.

It times the `thermometer` recipe on 10,000 images: the better of epochs 2 and 3, without the view, and the best of
three predictions of those images from pixels. It does so for ten classes, then for two.
"""

import argparse
import timeit
from functools import partial

import numpy as np
from sklearn.datasets import load_sample_images

from clausewright import Split, load_dataset
from clausewright.parallel import thread_count
from clausewright.trainer import train

IMAGES, SIDE, CLASSES = 10_000, 32, 10


def photograph_crops() -> Split:
    """Random crops of scikit-learn's two photographs. A class is every tenth square of a grid, which is hard."""
    photographs, random = np.array(load_sample_images().images), np.random.default_rng(0)
    count, height, width, _ = photographs.shape
    places = random.integers([count, height - SIDE, width - SIDE], size=(5 * IMAGES, 3))
    crops = np.array([photographs[index, y : y + SIDE, x : x + SIDE] for index, y, x in places])
    return Split.from_arrays(crops, (places[:, 1] // SIDE * 3 + places[:, 2] // SIDE) % CLASSES)


def measure(split: Split, threads: int) -> tuple[float, float]:
    training = train(split, "thermometer", epochs=3, device="cpu", threads=threads, curve_images=1, quiet=True)
    predict = partial(training.model.class_sums, split.images, threads=threads)
    return min(report.seconds for report in training.curve[1:]), min(timeit.repeat(predict, number=1, repeat=3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="by default, crops of scikit-learn's photographs")
    parser.add_argument("--threads", type=int, nargs="+", default=[2**n for n in range(thread_count().bit_length())])
    arguments = parser.parse_args()
    whole = load_dataset(arguments.data).train if arguments.data else photograph_crops()
    assert whole
    print("| Classes | Threads | An epoch | Speed-up | Prediction | Speed-up |\n|--:|--:|--:|--:|--:|--:|")
    for classes in (CLASSES, 2):
        kept = np.flatnonzero(whole.labels < classes)[:IMAGES]
        split, first = Split.from_arrays(whole.images[kept], whole.labels[kept]), None
        for threads in arguments.threads:
            seconds = measure(split, threads)
            first = first or seconds
            cells = (f"{own:.3f} s | {base / own:.1f}×" for own, base in zip(seconds, first, strict=True))
            print(f"| {classes} | {threads} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
