"""Default training on small and uneven parts of a data set, beside an SVM: `python benchmarks/uneven.py DATA`.

The SVM has an RBF kernel on the pixels, weighted classes, and whichever of three values of C suits the scored images.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from sklearn.metrics import recall_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from clausewright import Split, load_dataset
from clausewright.arrays import Floats, Integers
from clausewright.trainer import load_recipe, train

CASES = [(2, 30, 30), (10, 2, 2), (10, 5, 5), (10, 30, 30), (2, 100, 5), (2, 600, 30), (2, 4000, 200), (10, 600, 30)]
"""Classes, and the images of each common and each rare one. Every second class is rare."""


def part(split: Split, counts: dict[int, int], seed: int) -> Split:
    rng = np.random.default_rng(seed)
    chosen = [rng.permutation(np.flatnonzero(split.labels == label))[:count] for label, count in counts.items()]
    labels = np.repeat(np.arange(len(counts)), [len(own) for own in chosen])
    return Split.from_arrays(split.images[np.concatenate(chosen)], labels)


def svm(learned: Split, scored: Split) -> Floats:
    x, y = (split.images.reshape(len(split), -1).astype(np.float32) / 255 for split in (learned, scored))
    inner, outer = (rbf_kernel(rows, x, gamma=1 / (x.shape[1] * float(x.var()))) for rows in (x, y))
    machines = (
        SVC(C=c, kernel="precomputed", class_weight="balanced").fit(inner, learned.labels) for c in (0.1, 1, 10)
    )
    return max((recalls(machine.predict(outer), scored) for machine in machines), key=np.mean)


def recalls(answers: Integers, scored: Split) -> Floats:
    return recall_score(scored.labels, answers, average=None)


def cell(by_class: Floats, uneven: bool) -> str:
    return f"{by_class.mean():.1%}" + f" ({by_class[::2].mean():.0%}, {by_class[1::2].mean():.0%})" * uneven


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", help="Ten classes, of 4,000 training images or more.")
    parser.add_argument("--pair", type=int, nargs=2, default=(1, 9), help="The common and the rare class of two.")
    parser.add_argument("--validation", action="store_true", help="Score on a tenth of the training split.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dataset, compact = load_dataset(options.data), load_recipe("compact")
    assert dataset.train and dataset.test
    pool, unseen = dataset.train.hold_out(0.1) if options.validation else (dataset.train, dataset.test)
    specialists = tuple(each.changed(priors="data") for each in compact.specialists)
    unbalanced = replace(compact, specialists=specialists).compressing(priors="data")

    print('| Classes | Images a class | SVM | `priors = "data"` | Default | CPU seconds |\n|--:|---|--:|--:|--:|--:|')
    for classes, common, rare in CASES:
        labels, uneven = options.pair if classes == 2 else range(classes), common != rare
        learned = part(pool, dict(zip(labels, [common, rare] * (classes // 2), strict=True)), options.seed)
        scored = part(unseen, dict.fromkeys(labels, len(unseen)), options.seed)
        cells = [cell(svm(learned, scored), uneven), *[""] * (not uneven)]
        for recipe in [*[unbalanced] * uneven, compact]:
            started = time.process_time()
            model = train(learned, recipe, seed=options.seed, threads=1, curve_images=8, quiet=True).model
            seconds = time.process_time() - started
            cells.append(cell(recalls(model.predict(scored.images, threads=1), scored), uneven))
        sizes = f"{common:,}" + f" and {rare:,}" * uneven
        print(f"| {classes} | {sizes} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
