"""`fit` on photographs, beside HOG with an SVM and beside the teacher: `python benchmarks/photographs.py PHOTOS`.

PHOTOS holds flowers.zip, tiles.zip and steel.zip, each with train/ and test/. Every figure is a balanced accuracy for
the tiles and a plain one otherwise, on all of test/. The last column but one leaves out the test pictures that repeat
training ones, as `fit` does. The teacher needs the `teacher` extra.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from skimage.feature import hog
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.svm import SVC

from clausewright import evaluate, fit, label, load_dataset

JOBS = {
    "flowers": ("flowers", None, False),
    "flowers-480": ("flowers", 480, False),
    "flowers-50": ("flowers", 50, True),
    "tiles": ("tiles", None, False),
    "steel": ("steel", None, False),
}
"""Each one's archive, how many training pictures keep their labels, and whether the others are used without theirs."""


def unpacked(photos: Path, job: str, folder: Path) -> tuple[Path, Path]:
    """Returns the labelled data, and a flat folder of the other training pictures."""
    archive, count, _ = JOBS[job]
    data, others = folder / "data", folder / "others"
    shutil.unpack_archive(photos / f"{archive}.zip", data)
    others.mkdir()
    for picture in sorted(data.glob("train/*/*"), key=lambda path: path.name)[count:] if count else ():
        picture.rename(others / picture.name)
    return data, others


def svm_answers(data: Path) -> list[str]:
    dataset = load_dataset(data, size=(64, 64), resize="stretch")
    assert dataset.train and dataset.test
    learned, shown = ([hog(image, channel_axis=2) for image in split.images] for split in (dataset.train, dataset.test))
    answers = SVC(C=10, class_weight="balanced").fit(learned, dataset.train.labels).predict(shown)
    return [dataset.train.class_names[answer] for answer in answers]


def teacher_answers(data: Path, others: Path, tests: list[Path]) -> list[str]:
    if not any(others.iterdir()):  # it needs something to label
        others = data / "train"
    return label(data, others, data.parent / "teacher.csv", quiet=True).predict(tests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, metavar="PHOTOS")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--boards", nargs="*", default=["cortex-m4", "icebreaker"], help="The first gets every seed.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-teacher", action="store_true", help="Leave out the column of the teacher alone.")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    print("| Data | HOG and SVM | Teacher | Board | Size | Clauses | Rate | `fit` | Without repeats | CPU seconds |")
    print("|---|--:|--:|---|---|--:|--:|--:|--:|--:|")
    for job in options.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            data, others = unpacked(options.photos, job, Path(scratch))
            test, is_uneven = load_dataset(data).test, job == "tiles"
            assert test and test.sources is not None
            truth = [test.class_names[index] for index in test.labels]
            score = balanced_accuracy_score if is_uneven else accuracy_score
            peers = [f"{score(truth, svm_answers(data)):.1%}", ""]
            if not options.no_teacher:
                peers[1] = f"{score(truth, teacher_answers(data, others, [data / each for each in test.sources])):.1%}"
            print(f"| {job} | {' | '.join(peers)} | | | | | | | |", flush=True)
            for board in options.boards:
                for seed in range(options.seeds if board == options.boards[0] else 1):
                    started, folder = time.process_time(), Path(scratch, "out")
                    unlabelled = others if JOBS[job][2] else None
                    made = fit(
                        data, board, folder, unlabelled=unlabelled, seed=seed, threads=options.threads, quiet=True
                    )
                    seconds, model = time.process_time() - started, made.model
                    assert made.dataset.test and made.evaluation and made.verification.passed
                    both = evaluate(model, made.dataset.test, include_learned=True), made.evaluation
                    scores = [f"{each.balanced_accuracy if is_uneven else each.accuracy:.1%}" for each in both]
                    cells = (
                        f"{board}, seed {seed}",
                        "×".join(map(str, model.image_shape)),
                        f"{model.clause_count:,}",
                        f"{made.build.images_per_second:,.1f}",
                    )
                    print(f"| | | | {' | '.join([*cells, *scores])} | {np.ceil(seconds):.0f} |", flush=True)


if __name__ == "__main__":
    main()
