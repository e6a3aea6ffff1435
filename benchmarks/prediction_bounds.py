"""Sets the bytes that prediction's kernels move beside the rate at which this core reads its L2 cache.

`python benchmarks/prediction_bounds.py MODEL DATA`. Each time is the least CPU time of several runs.
"""

import argparse
import math
import time
import timeit
from collections.abc import Callable

import numpy as np

from clausewright import Composite, load_split
from clausewright.arrays import Bytes
from clausewright.inference import Matcher, slice_views
from clausewright.simd import LANES, aligned_zeros, kernel, load, splat, store
from clausewright.views import StreamingView
from clausewright.views.graph import Graph
from clausewright.views.operations import trace

BATCH, RUN_LANES = 512, 4 * LANES
L2_BYTES, PASSES = 1 << 18, 4000


@kernel
def read(buffer: Bytes) -> None:
    total = splat(0, RUN_LANES)
    for _ in range(PASSES):
        for at in range(0, len(buffer), 4 * RUN_LANES):
            total += load(buffer, at, total)
    store(buffer, 0, total)


def matching_bytes(model: Composite) -> float:
    """For an image: a bit for each literal on each patch of its clause's box."""
    bits = 0
    for specialist in model.specialists:
        top, bottom, left, right = specialist.clauses.boxes.astype(np.int64).T
        bits += ((bottom - top) * (right - left) * specialist.clauses.lengths)[specialist.clauses.live].sum()
    return bits / 8


def view_bytes(views: list[StreamingView], model: Composite) -> float:
    """For an image: every map that a step reads or writes, or that a plane compares."""
    graph = Graph(model.image_shape[2])
    maps = [plane.source for view in views for plane in trace(view.operations, graph)]
    maps += [each for result in graph.order(maps) for each in (result, *graph.steps[result].sources)]
    return sum(math.prod(each.size(*model.image_shape[:2])) * (4 if each.wide else 2) for each in maps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="one whose views are all streaming")
    parser.add_argument("data", metavar="DATA")
    arguments = parser.parse_args()
    model = Composite.load(arguments.model)
    images = load_split(arguments.data, like=model).images[:BATCH]
    views = [each.view for each in model.specialists if isinstance(each.view, StreamingView)]
    if len(views) < len(model.specialists) or len(images) < BATCH:
        parser.error(f"give a model with no host view, and {BATCH} images or more")
    pairs = list(zip((Matcher(each.clauses) for each in model.specialists), slice_views(views, images), strict=True))
    distinct, buffer = list(dict.fromkeys(views)), aligned_zeros((L2_BYTES,), np.uint8)
    rows: dict[str, tuple[float, Callable[[], object]]] = {
        "Reading 256 kB again and again": (L2_BYTES * PASSES, lambda: read(buffer)),
        "Matching": (BATCH * matching_bytes(model), lambda: [matcher.fired(planes) for matcher, planes in pairs]),
        "Views": (BATCH * view_bytes(distinct, model), lambda: slice_views(distinct, images)),
    }
    print("| Work | GB a second |\n|---|--:|")
    for name, (moved, work) in rows.items():
        print(f"| {name} | {moved / min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=15)) / 1e9:.0f} |")


if __name__ == "__main__":
    main()
