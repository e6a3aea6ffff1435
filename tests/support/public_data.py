"""Public data sets and published answers. Tests that need them are skipped unless a folder of them is named."""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from clausewright import Clauses, Composite, Geometry, Specialist, Split, make_view


def public(name):
    if not (folder := os.environ.get("CLAUSEWRIGHT_TEST_DATA")):
        pytest.skip("CLAUSEWRIGHT_TEST_DATA names no folder of public data")
    assert Path(folder, name).exists(), f"CLAUSEWRIGHT_TEST_DATA lacks {name}"
    return Path(folder, name)


@cache
def cifar10_sheet(index):
    """10,000 images: sheets 0 to 4 are the training split, and 5 is the test split."""
    import cv2

    sheet = cv2.imread(str(public(f"cifar10/cifar10-{index}.webp")), cv2.IMREAD_COLOR_RGB)
    images = sheet.reshape(100, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
    labels = np.array(list(public("cifar10/cifar10-labels.txt").read_text().strip()), np.int64)
    return Split(images, labels.reshape(6, -1)[index], tuple(map(str, range(10))))


@cache
def mnist_test_images():
    content = gzip.decompress(public("mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28, 1)


@cache
def published_chip():
    """The 128-clause model of arXiv 2501.19347, and its class sums on MNIST's test images."""
    golden = np.load(public("golden/convcotm-mnist.npz"))
    clauses = Clauses.from_include(Geometry(28, 28, 1, 10, 10), golden["include"])
    specialist = Specialist("chip", make_view("threshold", level=76), clauses, golden["weights"].T.astype(np.int32))
    return Composite((28, 28, 1), tuple(map(str, range(10))), (specialist,)), golden["class_sums"]
