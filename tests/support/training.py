"""Small training runs."""

from functools import cache

import numpy as np

from clausewright import Dataset, load_digits


@cache
def small_digits():
    digits = load_digits()
    return Dataset(digits.train[:300], digits.test[:100])


def small_recipe(epochs=4, **shared):
    specialists = [
        {"view": "thermometer", "window": [4, 5], "drop": 0.1},
        {"view": "otsu", "window": "whole", "weighted": False},
        {"name": "mirrored", "view": {"name": "adaptive-mean", "block": 3}, "window": 6, "mirror": True},
    ]
    return {"clauses_per_class": 10, "T": 15, "s": 3, "epochs": epochs, "specialist": specialists} | shared


def model_bytes(model, folder):
    model.save(folder / "compared.safetensors")
    return (folder / "compared.safetensors").read_bytes()


def save_npz(dataset, path):
    train, test = dataset.train, dataset.test
    np.savez(path, x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels)
    return path
