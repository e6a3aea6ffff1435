"""How training and prediction scale with CPU threads: `python benchmarks/threads.py CIFAR10 [--threads N…]`.

It times the second epoch of the `thermometer` recipe on 10,000 images, without the view, and the best of three
predictions of those images from pixels. It does so for ten classes, then for two.
"""

import argparse
import timeit
from functools import partial

import numpy as np

from clausewright import Split, load_dataset
from clausewright.parallel import thread_count
from clausewright.trainer import train

IMAGES = 10_000


def measure(split: Split, threads: int) -> tuple[float, float]:
    training = train(split, "thermometer", epochs=2, device="cpu", threads=threads, curve_images=1, quiet=True)
    predict = partial(training.model.class_sums, split.images, threads=threads)
    return training.curve[-1].seconds, min(timeit.repeat(predict, number=1, repeat=3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="CIFAR10")
    parser.add_argument("--threads", type=int, nargs="+", default=[2**n for n in range(thread_count().bit_length())])
    arguments = parser.parse_args()
    whole = load_dataset(arguments.data).train
    assert whole
    print("| Classes | Threads | An epoch | Speed-up | Prediction | Speed-up |\n|--:|--:|--:|--:|--:|--:|")
    for classes in (10, 2):
        kept = np.flatnonzero(whole.labels < classes)[:IMAGES]
        split, first = Split.from_arrays(whole.images[kept], whole.labels[kept]), None
        for threads in arguments.threads:
            seconds = measure(split, threads)
            first = first or seconds
            cells = (f"{own:.3f} s | {base / own:.1f}×" for own, base in zip(seconds, first, strict=True))
            print(f"| {classes} | {threads} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
