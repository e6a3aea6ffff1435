"""Every check that needs an NVIDIA GPU: `python benchmarks/gpu.py CIFAR10 [--checks NAME…] [--folder DIR]`.

It exits with a non-zero status if one fails. The long check, `paper`, keeps checkpoints in the folder and resumes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

from clausewright import Dataset, evaluate, load_dataset
from clausewright.trainer import train

# YTM's workload: three planes, a 5×5 window and 1,500 clauses a class. T and s are the paper's for this view.
YTM = {"specialist": [{"view": "adaptive-gaussian", "window": 5, "clauses_per_class": 1500, "T": 1875, "s": 3.5}]}
EPOCH_SECONDS = 0.25
PAPER_ACCURACY = 0.79


def oracle(dataset: Dataset, folder: Path) -> tuple[bool, str]:
    tests = Path(__file__).resolve().parents[1] / "tests" / "trainer" / "test_real_gpu.py"
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", tests], check=False).returncode
    return status == 0, "every shape of machine against the oracle"


def identical(dataset: Dataset, folder: Path) -> tuple[bool, str]:
    files = {
        (name, device): folder / f"{name}-{device}" for name in ("ytm", "thermometer") for device in ("cpu", "cuda")
    }
    for (name, device), file in files.items():
        train(dataset, YTM if name == "ytm" else name, epochs=2, device=device, quiet=True).model.save(file)
    same = all(file.read_bytes() == files[name, "cpu"].read_bytes() for (name, _), file in files.items())
    return same, "model files from the CPU and the GPU, after two epochs"


def speed(dataset: Dataset, folder: Path) -> tuple[bool, str]:
    training = train(dataset, YTM, epochs=11, device="cuda", quiet=True)
    seconds = np.median([report.seconds for report in training.curve[1:]])
    return bool(seconds <= EPOCH_SECONDS), f"{seconds:.3f} s an epoch on YTM's workload; target {EPOCH_SECONDS}"


def largest(dataset: Dataset, folder: Path) -> tuple[bool, str]:
    assert dataset.test
    training = train(dataset, "thermometer", epochs=3, clauses_per_class=64_000, device="cuda", quiet=True)
    accuracy = evaluate(training.model, dataset.test).accuracy
    return (
        accuracy > 0.5,
        f"64,000 clauses a class: {training.curve[-1].seconds:.2f} s an epoch, {accuracy:.2%}",
    )


def paper(dataset: Dataset, folder: Path) -> tuple[bool, str]:
    assert dataset.test
    training = train(dataset, "paper", epochs=100, device="cuda", output=folder / "paper.safetensors")
    result = evaluate(training.model, dataset.test)
    print(*(f"{score.name}: {score.accuracy:.2%}" for score in result.specialists), sep="\n")
    summary = f"{result.accuracy:.2%} after 100 epochs, in {training.seconds:.0f} s; target {PAPER_ACCURACY:.1%}"
    return result.accuracy >= PAPER_ACCURACY, summary


CHECKS = {check.__name__: check for check in (oracle, identical, speed, largest, paper)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="CIFAR10")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--folder", type=Path, default=Path("build/gpu"))
    arguments = parser.parse_args()
    dataset, failed = load_dataset(arguments.data), False
    train(dataset, YTM, epochs=1, clauses_per_class=2, device="cuda")  # names the GPU, or fails if there is none
    for name in arguments.checks:
        passed, summary = CHECKS[name](dataset, arguments.folder)
        print(f"{name}: {'passed' if passed else 'FAILED'} ({summary})", flush=True)
        failed |= not passed
    sys.exit(failed)


if __name__ == "__main__":
    main()
