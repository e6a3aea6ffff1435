"""Times every view on all the images of a data set: `python benchmarks/views.py DATA [--threads N]`."""

import argparse
import time

import cv2
import numpy as np

from clausewright import ClausewrightError, make_view
from clausewright.arrays import Images, describe_shape
from clausewright.datasets import load_dataset
from clausewright.parallel import batches, thread_count, thread_map
from clausewright.views import View, view_names

BATCH = 512  # as in training and inference
RUNS = 3


def seconds_to_booleanize(view: View, images: Images, threads: int) -> float:
    start = time.perf_counter()
    done = thread_map(lambda batch: len(view.planes(images[batch])), batches(len(images), BATCH), threads)
    assert sum(done) == len(images)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--threads", type=int, help="default: every core")
    arguments = parser.parse_args()
    try:
        threads, dataset = thread_count(arguments.threads), load_dataset(arguments.data)
    except ClausewrightError as error:
        parser.error(str(error))
    cv2.setNumThreads(1)  # or OpenCV would use cores beyond `threads`
    splits = [split for split in (dataset.train, dataset.test) if split is not None]
    images, shape = np.concatenate([split.images for split in splits]), splits[0].image_shape
    print(f"{len(images):,} images of {describe_shape(shape)}; threads: {threads}; median of {RUNS} runs\n")
    print("| View | Seconds | Images a second |\n|---|--:|--:|")
    for name in view_names():
        view = make_view(name)
        view.planes(images[:1])  # compiles its kernel, or loads it from the cache
        seconds = np.median([seconds_to_booleanize(view, images, threads) for _ in range(RUNS)])
        print(f"| `{name}` | {seconds:.2f} | {len(images) / seconds:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
