"""Run by TMU's own Python, in a folder with `save_tmu.py`. Trains small machines, and saves them with TMU's answers."""

import logging
import sys

import numpy as np

TRAINING, TESTING, CLASSES = 240, 60, 3
SPARSE = {"platform": "CPU_sparse"}

# The kind, the shape of an input, and TMU's settings.
MACHINES = {
    "classic flat": ("classic", (36,), {}),
    "classic convolutional": ("classic", (6, 6, 2), {"patch_dim": (3, 2)}),
    "coalesced flat": ("coalesced", (37,), {}),
    "coalesced convolutional": ("coalesced", (6, 6), {"patch_dim": (2, 4)}),
    "unweighted": ("classic", (6, 6), {"patch_dim": (3, 3), "weighted_clauses": False, "incremental": False}),
    "no negation": ("classic", (6, 6), {"patch_dim": (3, 3), "feature_negation": False}),
    "five state bits": ("coalesced", (32,), {"number_of_state_bits_ta": 5}),
    "empty clauses": ("classic", (6, 6), {"patch_dim": (2, 2), "clause_drop_p": 0.6}),
    "not square": ("classic", (5, 8, 3), {"patch_dim": (3, 2)}),
    "one column": ("coalesced", (20, 1, 3), {"patch_dim": (4, 1)}),
    "one row": ("classic", (1, 20), {"patch_dim": (1, 4)}),
    "sliding on a vector": ("classic", (20,), {"patch_dim": (4, 1)}),
    "whole window": ("classic", (3, 5, 6), {"patch_dim": (3, 5)}),
    "eleven planes": ("classic", (4, 4, 11), {"patch_dim": (2, 2)}),
    "forty planes": ("coalesced", (4, 4, 40), {"patch_dim": (1, 2)}),
    "long": ("classic", (1031,), {"s": 30.0}),
    "thermometer": ("classic", (6, 6, 24), {"patch_dim": (2, 3)}),
    "flat thermometer": ("coalesced", (3 * 5 * 24,), {}),
    "classic sparse": ("classic", (36,), SPARSE),
    "coalesced sparse": ("coalesced", (4, 5), SPARSE | {"patch_dim": (4, 5)}),
}


def noisy_patterns(rng, labels, shape):
    patterns = rng.integers(0, 256, (CLASSES, *shape))[labels]
    noisy = rng.random(patterns.shape) < min(0.1, 4 / np.prod(shape))
    return np.where(noisy, rng.integers(0, 256, patterns.shape), patterns).astype(np.uint8)


def main():
    logging.disable()  # TMU logs a traceback where there is no PyCUDA
    sys.path[0] = ""
    from save_tmu import save_tmu
    from tmu.models.classification.coalesced_classifier import TMCoalescedClassifier
    from tmu.models.classification.vanilla_classifier import TMClassifier

    rng, labels = np.random.default_rng(1), np.arange(TRAINING + TESTING) % CLASSES
    for name, (kind, shape, settings) in MACHINES.items():
        if "thermometer" in name:
            pixels = noisy_patterns(rng, labels, (3, 5, 3) if "flat" in name else (6, 6, 3))
            bits = pixels[..., None] >= np.arange(1, 9) * 255 / 9
        else:
            pixels = noisy_patterns(rng, labels, shape)
            bits = pixels > 100
        inputs = bits.reshape(-1, *shape).astype(np.uint32)
        defaults = {"number_of_clauses": 10, "T": 12, "s": 4.0, "weighted_clauses": True, "seed": 1}
        machine = {"classic": TMClassifier, "coalesced": TMCoalescedClassifier}[kind](**defaults | settings)
        machine.fit(inputs[:TRAINING], labels[:TRAINING].astype(np.uint32))
        save_tmu(machine, f"{name}.npz")
        save_tmu(machine, f"{name} checked.npz", inputs[:TRAINING])
        classes, sums = machine.predict(inputs, return_class_sums=True)
        np.savez(f"{name} answers.npz", pixels=pixels, inputs=inputs, labels=labels, classes=classes, sums=sums)


if __name__ == "__main__":
    main()
