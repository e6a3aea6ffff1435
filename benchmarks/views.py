"""Times every view on one core: `python benchmarks/views.py DATA [--images N]`."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from clausewright import ClausewrightError, make_view
from clausewright.arrays import Images, describe_shape
from clausewright.datasets import load_dataset
from clausewright.inference import slice_views
from clausewright.parallel import batches
from clausewright.views import view_names

BATCH = 512  # as in training and inference
RUNS = 3


def median_seconds(booleanize: Callable[[Images], object], images: Images) -> float:
    def seconds() -> float:
        start = time.process_time()
        for batch in batches(len(images), BATCH):
            booleanize(images[batch])
        return time.process_time() - start

    booleanize(images[:1])  # compiles its kernel, or loads it from the cache
    return float(np.median([seconds() for _ in range(RUNS)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--images", type=int, default=10_000, help="at most so many (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.images < 1:
        parser.error(f"--images is {arguments.images}; use 1 or more")
    try:
        dataset = load_dataset(arguments.data)
    except ClausewrightError as error:
        parser.error(str(error))
    cv2.setNumThreads(1)
    splits = [split for split in (dataset.train, dataset.test) if split is not None]
    images, shape = np.concatenate([split.images for split in splits])[: arguments.images], splits[0].image_shape
    print(f"{len(images):,} images of {describe_shape(shape)}; median of {RUNS} runs\n")
    print("| View | `planes`, µs an image | `slice_views`, µs an image |\n|---|--:|--:|")
    for name in view_names():
        view = make_view(name).fitted(images)
        ways = view.planes, partial(slice_views, [view])
        cells = [f"{1e6 * median_seconds(way, images) / len(images):.1f}" for way in ways]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
