"""How soon limits are refused, and how cost grows below them: `python benchmarks/limits.py refusals|scaling`.

Each figure is of a whole command in a new process, with start-up, on one thread. It needs Linux.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

CAP = 2 << 30
CHEAP = 'clauses_per_class = 40\nT = 20\ns = 3\nepochs = 2\n[[specialist]]\nview = "thermometer"\nwindow = 5\n'
REFUSED = (
    "train small.npz -o m --clauses-per-class 10000000000",
    "train small.npz -o m --clauses-per-class 10000000",
    "train small.npz -o m --clauses-per-class 1000000",
    "train small.npz -o m --clauses 60000000",
    "train small.npz -o m --epochs 10000000000",
    "train small.npz -o m --threads 100000",
    "train small.npz -o m --recipe huge.toml",
    "train small.npz -o m --size 513",
    "train classes.npz -o m",
    "train bomb.zip -o m",
    "train pictures -o m",
    "export m -o out --images 10000000000",
)


class Cost(NamedTuple):
    status: int
    error: str
    cpu_seconds: float
    seconds: float
    megabytes: float


def measure(command: str, *, capped: bool = False) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "clausewright.cli", *command.split(), "--quiet"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))) if capped else None,
    )
    assert process.stderr
    error = process.stderr.read().strip()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    return Cost(status, error, usage.ru_utime + usage.ru_stime, seconds, usage.ru_maxrss * 1024 / 1e6)


def write_digits(path: str, count: int) -> None:
    """scikit-learn's 8×8 digits, repeated with noise."""
    from clausewright import load_digits

    digits, rng = load_digits().train, np.random.default_rng(0)
    assert digits
    chosen = rng.integers(len(digits), size=count)
    images = digits.images[chosen] ^ rng.integers(64, size=(count, *digits.image_shape), dtype=np.uint8)
    np.savez(path, images=images, labels=digits.labels[chosen])


def refusals() -> None:
    write_digits("small.npz", 1000)
    Path("huge.toml").write_text(CHEAP.replace("= 40", "= 10000000000"))
    np.savez("classes.npz", images=np.zeros((140_000, 2, 2), np.uint8), labels=np.arange(140_000) // 2)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("a/1.png", "w") as member:
        for _ in range(1000):
            member.write(bytes(1 << 20))
    for name in "ab":
        Path("pictures", name).mkdir(parents=True)
        Image.new("1", (11_000, 11_000)).save(f"pictures/{name}/1.png")
    for command in REFUSED:
        cost = measure(command, capped=True)
        assert cost.status and "\n" not in cost.error, (command, cost.error)
        print(f"{cost.cpu_seconds:5.2f} s CPU {cost.seconds:5.2f} s  {command}\n    {cost.error}")


def scaling(recipe: str | None, counts: list[int]) -> None:
    Path("cheap.toml").write_text(CHEAP)
    print("| Command | Images | Data, MB | CPU seconds | Peak MB |\n|---|---|---|---|---|")
    for count in counts:
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory would start from this process's
            pool.submit(write_digits, "data.npz", count).result()
        training = f"train data.npz -o m --no-hold-out --device cpu --recipe {recipe or 'cheap.toml'}"
        for command in (training, "evaluate m data.npz"):
            cost, size = measure(f"{command} --threads 1"), Path("data.npz").stat().st_size / 1e6
            assert not cost.status, cost.error
            figures = f"{count:,} | {size:,.0f} | {cost.cpu_seconds:.1f} | {cost.megabytes:,.0f}"
            print(f"| {command.split()[0]} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["refusals", "scaling"])
    parser.add_argument("--recipe", help="A built-in recipe, in place of one small specialist.")
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 50_000, 500_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        refusals() if arguments.part == "refusals" else scaling(arguments.recipe, arguments.images)


if __name__ == "__main__":
    main()
