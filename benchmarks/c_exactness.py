"""Checks the C of every shipped model on all test images: `python benchmarks/c_exactness.py CIFAR10 MNIST`."""

import argparse
from pathlib import Path

from clausewright import Composite, load_split, sim


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar10", metavar="CIFAR10")
    parser.add_argument("mnist", metavar="MNIST")
    parser.add_argument("--models", default="*", help="a pattern for their names")
    arguments = parser.parse_args()
    passed = []
    for path in sorted(Path(__file__).parents[1].glob(f"models/{arguments.models}.safetensors")):
        images = load_split(getattr(arguments, path.stem.split("-")[0])).images
        result = sim.verify(Composite.load(path), images, target="c", sanitize=True)
        print(f"{path.stem}:", *result.lines(), flush=True)
        passed.append(result.passed)
    raise SystemExit(not passed or not all(passed))


if __name__ == "__main__":
    main()
