"""How far a reported accuracy can be trusted: `python benchmarks/grouping.py scores|frames|cost DATA`.

scores: trains on DATA's training split in a random order, and sets the held-out score beside that on its test split.
frames: the same for shaky frames of a few of DATA's pictures, with and without a name for each clip.
cost:   how many of DATA's images are joined, and how long that takes.
"""

import argparse
import time
from dataclasses import replace

import cv2
import numpy as np

from clausewright import Dataset, Split, evaluate, load_dataset
from clausewright.trainer import train

CLIPS_A_CLASS, FRAMES, SIDE = 8, 20, 32


def compare(learned: Split, test: Split, seed: int, *, named: bool = False, grouped: bool = True) -> list[float]:
    """The balanced accuracy that is reported, that on `test`, and whether the first's interval holds the second."""
    order = np.random.default_rng(seed).permutation(len(learned))
    split = Split(learned.images[order], learned.labels[order], learned.class_names)
    split = replace(split, groups=learned.groups[order]) if named and learned.groups is not None else split
    if not grouped:
        vars(split)["related"] = np.arange(len(split))
    dataset = Dataset(split, None).with_test(seed)
    assert dataset.test, split.lack_of_groups()
    model = train(dataset, seed=seed, curve_images=8, quiet=True).model
    reported, real = evaluate(model, dataset.test), evaluate(model, test).balanced_accuracy
    low, high = reported.balanced_accuracy_interval
    return [reported.balanced_accuracy, real, low <= real <= high]


def print_row(title: str, results: list[list[float]]) -> None:
    reported, real, covered = np.mean(results, 0)
    print(f"| {title} | {reported:.1%} | {real:.1%} | {covered * len(results):.0f} of {len(results)} |", flush=True)


def filmed(pictures: Split, clips: int, frames: int, seed: int) -> Split:
    rng, side = np.random.default_rng(seed), pictures.image_shape[0]
    chosen = np.concatenate(
        [rng.permutation(np.flatnonzero(pictures.labels == k))[:clips] for k in set(pictures.labels)]
    )
    images = []
    for picture in pictures.images[chosen.repeat(frames)]:
        motion = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(-3, 3), rng.uniform(1.1, 1.15))
        motion[:, 2] += rng.uniform(-0.04, 0.04, 2) * side
        moved = cv2.resize(cv2.warpAffine(picture, motion, (side, side)), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        images.append((moved * rng.uniform(0.85, 1.15) + rng.normal(0, 3, moved.shape)).clip(0, 255).astype(np.uint8))
    return Split(
        np.array(images), pictures.labels[chosen].repeat(frames), pictures.class_names, groups=chosen.repeat(frames)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["scores", "frames", "cost"])
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    dataset = load_dataset(options.data, size=(128, 128)) if options.job == "frames" else load_dataset(options.data)
    learned, test, seeds = dataset.train, dataset.test, range(options.seeds)
    assert learned and test
    if options.job == "cost":
        print("| Images | Groups | CPU seconds |\n|--:|--:|--:|")
        images, labels = (
            np.concatenate([getattr(learned, name), getattr(test, name)]) for name in ("images", "labels")
        )
        for count in (len(images) // 4, len(images) // 2, len(images)):
            split, started = Split(images[:count], labels[:count], learned.class_names), time.process_time()
            print(f"| {count:,} | {len(set(split.related)):,} | {time.process_time() - started:.2f} |")
        print(f"\n{test.repeats(learned).sum():,} of the {len(test):,} test images repeat training ones.")
        return
    print("| Split | Reported | On new pictures | The interval holds it |\n|---|--:|--:|--:|")
    ways = {"picture by picture": {"grouped": False}, "by the groups found": {}}
    if options.job == "scores":
        pairs = [(learned, test)] * len(seeds)
    else:
        pairs = [(filmed(learned, CLIPS_A_CLASS, FRAMES, seed), filmed(test, len(test), 1, seed)) for seed in seeds]
        ways["by a folder for each clip"] = {"named": True}
    for title, way in ways.items():
        print_row(title, [compare(*pairs[seed], seed, **way) for seed in seeds])


if __name__ == "__main__":
    main()
