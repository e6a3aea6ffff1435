"""Times prediction and start-up: `python benchmarks/latency.py MODEL DATA`. Times are medians, by the wall clock."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from clausewright import ClausewrightError, Composite, load_split
from clausewright.arrays import Images
from clausewright.parallel import thread_count

SECONDS = 1.0  # for each row, but at least `RUNS` runs
RUNS = 5


def median_seconds(work: Callable[[], object]) -> float:
    work()  # compiles the kernels, or loads them
    times: list[float] = []
    while len(times) < RUNS or sum(times) < SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def prediction_rows(model: Composite, images: Images) -> Iterator[tuple[str, str]]:
    rng = np.random.default_rng(0)

    def predict(count: int, threads: int) -> None:
        first = rng.integers(len(images) - count + 1)  # or the CPU would learn one image's branches
        model.predict(images[first : first + count], threads=threads)

    for count in sorted({min(count, len(images)) for count in (1, 8, 64, len(images))}):
        alone = median_seconds(partial(predict, count, 1))
        yield f"`predict` on {count:,}, one thread", f"{1e3 * alone:.2f} ms; {count / alone:,.0f} images a second"
    if (threads := thread_count()) > 1:
        together = median_seconds(partial(predict, len(images), threads))
        yield f"The same on {threads} threads", f"{1e3 * together:.2f} ms; {alone / together:.2f}× as fast"


def command_rows(model: Path, data: Path, image: Images, folder: Path) -> Iterator[tuple[str, str]]:
    picture = folder / "one.png"
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(picture)
    commands: dict[str, list[str | Path]] = {
        "--help": ["--help"],
        "info": ["info", model],
        "predict": ["predict", model, picture],
        "evaluate": ["evaluate", model, data],
        "export --to c": ["export", model, "--to", "c", "-o", folder / "c"],
        "explain": ["explain", model, "-o", folder / "page.html"],
    }
    # Python's own cache is warm too, even where the environment has turned it off.
    warm = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    for name, arguments in commands.items():
        command = [sys.executable, "-m", "clausewright.cli", *arguments]
        seconds = median_seconds(partial(subprocess.run, command, env=warm, check=True, capture_output=True))
        yield f"`clausewright {name}`", f"{seconds:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("data", metavar="DATA", type=Path, help="pictures, of which the test split is used")
    parser.add_argument("--no-commands", action="store_true", help="time only Python's `predict`")
    arguments = parser.parse_args()
    try:
        model = Composite.load(arguments.model)
        images = load_split(arguments.data, like=model).images
    except ClausewrightError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as folder:
        rows = list(prediction_rows(model, images))
        if not arguments.no_commands:
            rows += command_rows(arguments.model, arguments.data, images[0], Path(folder))
    print("| Work | Time |\n|---|--:|", *(f"| {work} | {spent} |" for work, spent in rows), sep="\n")


if __name__ == "__main__":
    main()
