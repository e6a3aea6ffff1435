"""The checks of `gpu.py` that a GPU gives what the CPU gives."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from gpu_bench import MODELS, YTM, Bench, Verdict

from clausewright import Composite, Split
from clausewright.trainer import Training, on_device, train
from clausewright.trainer.augmentation import UNCHANGED


def oracle(bench: Bench) -> Verdict:
    tests = MODELS.parent / "tests" / "trainer" / "test_real_gpu.py"
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", tests], check=False).returncode
    return status == 0, "every shape of machine against the oracle, and augmentation and compression against the CPU"


def identical(bench: Bench) -> Verdict:
    same = [_trained_twice(bench.train, recipe)[0] for recipe in (YTM, "thermometer")]
    return all(same), "model files from the CPU and the GPU, after two epochs"


def compressed(bench: Bench) -> Verdict:
    same, training = _trained_twice(bench.train, None)
    passed = same and bool(training.sizes) and training.augmentation != UNCHANGED
    return passed, f"the default recipe's files from the CPU and the GPU, with {training.augmentation.describe()}"


def photographs(bench: Bench) -> Verdict:
    part = bench.train[:1000]
    larger = [part.images.repeat(scale, 1).repeat(scale, 2) for scale in (2, 4)]
    same, _ = _trained_twice(Split(larger[0], part.labels, part.class_names, originals=larger[1]), None)
    return same, "model files from the CPU and the GPU, at 64×64 with cross-validation and augmentation from originals"


def uneven(bench: Bench) -> Verdict:
    counts = np.geomspace(2000, 100, len(bench.train.class_names)).round().astype(int)
    kept = [np.flatnonzero(bench.train.labels == label)[:count] for label, count in enumerate(counts)]
    same = [_trained_twice(bench.train[np.sort(np.concatenate(kept))], recipe)[0] for recipe in (YTM, None)]
    return all(same), "model files from the CPU and the GPU, voted and compressed, with classes of 2,000 to 100 images"


def sums(bench: Bench) -> Verdict:
    models, images = [Composite.load(path) for path in sorted(MODELS.glob("cifar10-*.safetensors"))], bench.test.images
    same = [np.array_equal(on_device(each, "cuda").class_sums(images), each.class_sums(images)) for each in models]
    return bool(same) and all(same), f"the class sums of {len(models)} trained models on {len(images):,} images"


def board(bench: Bench) -> Verdict:
    def compress(device: str, file: Path) -> None:
        options = ["-o", file, "--board", "icebreaker", "--rounds", "4", "--device", device, "--json", "--quiet"]
        command = [sys.executable, "-m", "clausewright.cli", "compress", MODELS / "cifar10-5k.safetensors", bench.data]
        assert json.loads(subprocess.check_output([*command, *options]))["device"] == device

    return _same_files(compress), "the files of compress --board icebreaker from the CPU and the GPU"


def tuned(bench: Bench) -> Verdict:
    from clausewright.trainer import tune

    results = {}

    def search(device: str, file: Path) -> None:
        results[device] = tune(bench.train[:10_000], YTM, output=file, trials=8, epochs=2, device=device, quiet=True)

    same = _same_files(search) and results["cpu"].specialists == results["cuda"].specialists
    times = " and ".join(f"{result.seconds:.1f} s on {device}" for device, result in results.items())
    return same, f"the recipes and scores of 8 trials, in {times}"


def _trained_twice(split: Split, recipe: object) -> tuple[bool, Training]:
    trainings = []

    def save(device: str, file: Path) -> None:
        trainings.append(train(split, recipe, epochs=2, device=device, quiet=True))
        trainings[-1].model.save(file)

    return _same_files(save), trainings[-1]


def _same_files(write: Callable[[str, Path], None]) -> bool:
    with tempfile.TemporaryDirectory() as folder:  # so that there is nothing to resume
        files = {device: Path(folder, device, "result") for device in ("cuda", "cpu")}
        for device, file in files.items():
            file.parent.mkdir()
            write(device, file)
        return files["cpu"].read_bytes() == files["cuda"].read_bytes()


CHECKS = oracle, identical, compressed, photographs, uneven, sums, board, tuned
