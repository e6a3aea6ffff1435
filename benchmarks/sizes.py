"""Time and peak memory of the commands, by model size: `python benchmarks/sizes.py CIFAR10 [--clauses-per-class N…]`.

For each size it trains the `thermometer` recipe for one epoch, then loads the file and evaluates it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(*arguments: object) -> tuple[float, float, float]:
    """The accuracy that a command reports, its seconds with start-up, and its peak resident gigabytes."""
    command = [sys.executable, "-m", "clausewright.cli", *map(str, arguments), "--json", "--quiet"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    assert process.stdout
    report = json.load(process.stdout)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    return report["accuracy"], time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9  # Linux counts KiB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="CIFAR10")
    parser.add_argument("--clauses-per-class", type=int, nargs="+", default=[2000, 16_000, 64_000])
    arguments = parser.parse_args()
    print("| Clauses a class | `train` | Peak | File | `evaluate` | Peak | Accuracy |\n|--:|--:|--:|--:|--:|--:|--:|")
    for clauses in arguments.clauses_per_class:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "model.safetensors")
            recipe = "--recipe", "thermometer", "--epochs", 1, "--clauses-per-class", clauses
            trained, train_seconds, train_peak = measure("train", arguments.data, "-o", model, *recipe)
            loaded, seconds, peak = measure("evaluate", model, arguments.data)
            assert loaded == trained
            print(
                f"| {clauses:,} | {train_seconds:.1f} s | {train_peak:.2f} GB | {model.stat().st_size / 1e6:.1f} MB "
                f"| {seconds:.1f} s | {peak:.2f} GB | {loaded:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
