"""The `noisy-xor` recipe's mean accuracy over many seeds: `python benchmarks/noisy_xor.py [--seeds N]`."""

import argparse
import time

import numpy as np

from clausewright import evaluate
from clausewright.datasets import make_noisy_xor
from clausewright.parallel import thread_map
from clausewright.trainer import train


def accuracy(seed: int) -> float:
    dataset = make_noisy_xor(seed)
    assert dataset.train and dataset.test
    model = train(dataset.train, "noisy-xor", seed=seed, device="cpu", threads=1, quiet=True).model
    return evaluate(model, dataset.test, threads=1).accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    started = time.perf_counter()
    results = list(thread_map(accuracy, range(parser.parse_args().seeds)))
    print(
        f"{len(results)} seeds: mean {np.mean(results):.2%}, lowest {min(results):.2%}, "
        f"{results.count(1.0)} with no error, in {time.perf_counter() - started:.0f} s"
    )


if __name__ == "__main__":
    main()
