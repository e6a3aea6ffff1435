"""Every check that needs an NVIDIA GPU: `python benchmarks/gpu.py CIFAR10 [--checks NAME…] [--folder DIR]`.

It exits with a non-zero status if one fails. The long check, `paper`, keeps checkpoints in the folder and resumes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from clausewright import Dataset, evaluate, load_dataset
from clausewright.trainer import train
from clausewright.trainer.augmentation import UNCHANGED

# YTM's workload: three planes, a 5×5 window and 1,500 clauses a class. T and s are the paper's for this view.
YTM = {"specialist": [{"view": "adaptive-gaussian", "window": 5, "clauses_per_class": 1500, "T": 1875, "s": 3.5}]}
EPOCH_SECONDS = 0.25
PAPER_ACCURACY = 0.79
COMPACT_ACCURACY, COMPACT_SECONDS = 0.795, 30
# Each stage of `train`, and how the message that ends it starts. The last one ends with the process.
STAGES = {"starting and choosing the augmentation": "Training on", "specialists": "Compressing "}
LAST_STAGE = "compressing and evaluating"


def oracle(data: Path, dataset: Dataset, folder: Path) -> tuple[bool, str]:
    tests = Path(__file__).resolve().parents[1] / "tests" / "trainer" / "test_real_gpu.py"
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", tests], check=False).returncode
    return status == 0, "every shape of machine against the oracle, and augmentation and compression against the CPU"


def identical(data: Path, dataset: Dataset, folder: Path) -> tuple[bool, str]:
    files = {
        (name, device): folder / f"{name}-{device}" for name in ("ytm", "thermometer") for device in ("cpu", "cuda")
    }
    for (name, device), file in files.items():
        train(dataset, YTM if name == "ytm" else name, epochs=2, device=device, quiet=True).model.save(file)
    same = all(file.read_bytes() == files[name, "cpu"].read_bytes() for (name, _), file in files.items())
    return same, "model files from the CPU and the GPU, after two epochs"


def compressed(data: Path, dataset: Dataset, folder: Path) -> tuple[bool, str]:
    files = {device: folder / f"compressed-{device}" for device in ("cpu", "cuda")}
    for device, file in files.items():
        training = train(dataset, epochs=2, device=device, quiet=True)
        training.model.save(file)
    same = files["cpu"].read_bytes() == files["cuda"].read_bytes()
    passed = same and bool(training.sizes) and training.augmentation != UNCHANGED
    return passed, f"the default recipe's files from the CPU and the GPU, with {training.augmentation.describe()}"


def compact(data: Path, dataset: Dataset, folder: Path) -> tuple[bool, str]:
    """Kernels are compiled once on a machine, so the target is for the second run. Both are reported."""
    with tempfile.TemporaryDirectory() as cache:
        for run in ("with CuPy's cache empty", "again"):
            accuracy, stages = _timed_train(data, os.environ | {"CUPY_CACHE_DIR": cache})
            seconds = sum(stages.values())
            print(f"{run}: {seconds:.1f} s", *(f"  {name}: {own:.1f} s" for name, own in stages.items()), sep="\n")
    summary = f"{accuracy:.2%} in {seconds:.1f} s; target {COMPACT_ACCURACY:.1%} in {COMPACT_SECONDS} s"
    return accuracy >= COMPACT_ACCURACY and seconds <= COMPACT_SECONDS, summary


def _timed_train(data: Path, environment: dict[str, str]) -> tuple[float, dict[str, float]]:
    """The test accuracy, and the seconds of each stage, as a user of the command sees them."""
    with tempfile.TemporaryDirectory() as folder:  # so that there is nothing to resume
        options = ["-o", f"{folder}/model.safetensors", "--device", "cuda", "--json"]
        command = [sys.executable, "-m", "clausewright.cli", "train", str(data), *options]
        started = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
        ) as run:
            assert run.stdout and run.stderr
            messages = [(time.perf_counter(), line) for line in run.stderr]
            report = run.stdout.read()
        ended = time.perf_counter()
    if run.returncode:
        sys.exit("".join(line for _, line in messages))
    ends = [next(at for at, line in messages if line.startswith(start)) for start in STAGES.values()]
    spans = [end - start for start, end in pairwise([started, *ends, ended])]
    return json.loads(report)["accuracy"], dict(zip([*STAGES, LAST_STAGE], spans, strict=True))


def speed(data: Path, dataset: Dataset, folder: Path) -> tuple[bool, str]:
    training = train(dataset, YTM, epochs=11, device="cuda", quiet=True)
    seconds = np.median([report.seconds for report in training.curve[1:]])
    return bool(seconds <= EPOCH_SECONDS), f"{seconds:.3f} s an epoch on YTM's workload; target {EPOCH_SECONDS}"


def largest(data: Path, dataset: Dataset, folder: Path) -> tuple[bool, str]:
    assert dataset.test
    training = train(dataset, "thermometer", epochs=3, clauses_per_class=64_000, device="cuda", quiet=True)
    accuracy = evaluate(training.model, dataset.test).accuracy
    return (
        accuracy > 0.5,
        f"64,000 clauses a class: {training.curve[-1].seconds:.2f} s an epoch, {accuracy:.2%}",
    )


def paper(data: Path, dataset: Dataset, folder: Path) -> tuple[bool, str]:
    assert dataset.test
    training = train(dataset, "paper", epochs=100, device="cuda", output=folder / "paper.safetensors")
    result = evaluate(training.model, dataset.test)
    print(*(f"{score.name}: {score.accuracy:.2%}" for score in result.specialists), sep="\n")
    summary = f"{result.accuracy:.2%} after 100 epochs, in {training.seconds:.0f} s; target {PAPER_ACCURACY:.1%}"
    return result.accuracy >= PAPER_ACCURACY, summary


CHECKS = {check.__name__: check for check in (oracle, identical, compressed, compact, speed, largest, paper)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="CIFAR10", type=Path)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--folder", type=Path, default=Path("build/gpu"))
    arguments = parser.parse_args()
    dataset, failed = load_dataset(arguments.data), False
    train(dataset, YTM, epochs=1, clauses_per_class=2, device="cuda")  # names the GPU, or fails if there is none
    for name in arguments.checks:
        passed, summary = CHECKS[name](arguments.data, dataset, arguments.folder)
        print(f"{name}: {'passed' if passed else 'FAILED'} ({summary})", flush=True)
        failed |= not passed
    sys.exit(failed)


if __name__ == "__main__":
    main()
