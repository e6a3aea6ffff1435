"""Times `fit` on a folder of PNG files: `python benchmarks/fit.py DATA [OPTIONS…]`.

DATA's splits are first saved as pictures, outside the clock. The options are those of `fit`, and name the board.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from clausewright import Split, load_dataset

_SHOWN = ("accuracy", "clauses", "coverage", "sure_accuracy", "margin", "mismatches", "core", "used", "flash", "ram")


def save_pictures(split: Split, folder: Path) -> None:
    for name in split.class_names:
        (folder / name).mkdir(parents=True)
    for number, (image, label) in enumerate(zip(split.images, split.labels, strict=True)):
        Image.fromarray(image.squeeze()).save(folder / split.class_names[label] / f"{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    arguments, options = parser.parse_known_args()
    dataset = load_dataset(arguments.data)
    with tempfile.TemporaryDirectory() as name:
        pictures = Path(name, "pictures")
        for role, split in (("train", dataset.train), ("test", dataset.test)):
            if split:
                save_pictures(split, pictures / role)
        command = [sys.executable, "-m", "clausewright.cli", "fit", pictures, "-o", Path(name, "out"), "--json"]
        started = time.perf_counter()
        report = json.loads(subprocess.run([*command, *options], stdout=subprocess.PIPE, check=True).stdout)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{time.perf_counter() - started:.0f} s, and {peak:.1f} GB in the largest process")
    for key in (*_SHOWN, *(key for key in report if key.endswith("per_second")), "verification"):
        if key in report:
            print(f"{key}: {report[key]}")


if __name__ == "__main__":
    main()
