"""Trains and predicts beside TMU, on the same images and one core: `python benchmarks/beside_tmu.py CIFAR10`.

TMU needs NumPy 1, so uv runs it in an environment of its own. It is handed finished bits, and we start from pixels.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from clausewright import load_dataset
from clausewright.trainer import load_recipe, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="CIFAR10")
    parser.add_argument("--train-images", type=int, default=2000)
    parser.add_argument("--test-images", type=int, default=1000)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # TMU inherits it

    dataset = load_dataset(arguments.data)
    assert dataset.train and dataset.test
    split, test = dataset.train[: arguments.train_images], dataset.test[: arguments.test_images]
    recipe = load_recipe("thermometer").adjusted(epochs=arguments.epochs)
    options = {"device": "cpu", "threads": 1, "curve_images": 1, "quiet": True}
    train(split[:50], recipe, clauses_per_class=2, **options)  # compiles the kernels, or loads them
    training = train(split, recipe, **options)
    started = time.perf_counter()
    predictions = training.model.predict(test.images, threads=1)
    ours = {"train": training.seconds, "predict": time.perf_counter() - started, "predictions": predictions}

    view, settings = recipe.specialists[0].make_view(), recipe.specialists[0].table()
    with tempfile.TemporaryDirectory() as folder:
        bits = [view.planes(part.images).transpose(0, 2, 3, 1) for part in (split, test)]
        np.savez(Path(folder, "work.npz"), train=bits[0], labels=split.labels, test=bits[1])
        Path(folder, "settings.json").write_text(json.dumps(settings))
        script = Path(__file__).with_name("tmu_peer.py").resolve()
        subprocess.run([os.environ.get("UV", "uv"), "run", "--quiet", "--script", script], cwd=folder, check=True)
        theirs = json.loads(Path(folder, "result.json").read_text())

    print("| Work | TMU | Clausewright | Ratio |\n|---|--:|--:|--:|")
    rows = {
        "train": f"Train on {len(split):,} images, {arguments.epochs} epochs",
        "predict": f"Predict {len(test):,} images",
    }
    for key, work in rows.items():
        print(f"| {work} | {theirs[key]:.1f} s | {ours[key]:.3f} s | {theirs[key] / ours[key]:.0f}× |")
    accuracies = (np.mean(test.labels == side["predictions"]) for side in (theirs, ours))
    print("| Accuracy on those | {:.1%} | {:.1%} | |".format(*accuracies))


if __name__ == "__main__":
    main()
