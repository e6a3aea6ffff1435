"""Standard data sets: MNIST, CIFAR and others that are downloaded once, scikit-learn's digits, and noisy XOR."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import ClausewrightError
from ..files import writable_cache
from .labels import ClassNames
from .sources import LoadOptions
from .splits import Dataset, Split


class Download(NamedTuple):
    url: str
    checksums: dict[str, str]
    """By file name."""
    class_names: ClassNames | None = None


def _idx(algorithm: str, *checksums: str) -> dict[str, str]:
    names = [f"{role}-{part}-ubyte.gz" for role in ("train", "t10k") for part in ("images-idx3", "labels-idx1")]
    return {name: f"{algorithm}:{checksum}" for name, checksum in zip(names, checksums, strict=True)}


SOURCES = {
    "mnist": Download(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        _idx(
            "sha256",
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        _idx(
            "md5",
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "kmnist": Download(
        "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
        _idx(
            "md5",
            "bdb82020997e1d708af4cf47b453dcf7",
            "e144d726b3acfaa3e44228e80efcd344",
            "5c965bf0a639b31b8f53240b1b52f4d7",
            "7320c461ea6c1c855c0b718fb2a4b134",
        ),
        ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ),
    "cifar100": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-100-binary.tar.gz": "sha256:58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"},
    ),
}
NAMES = ("digits", *SOURCES)

_DARKEST = 16
_TEST_FRACTION = 0.2

# For each class, its two 2×2 patterns: a horizontal line, or a diagonal.
_PATTERNS = np.array([[[[1, 1], [0, 0]], [[0, 0], [1, 1]]], [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]], np.uint8)
_SIDE, _TRAIN, _TEST, _NOISE = 4, 2500, 10_000, 0.4


def known_name(path: Path) -> str | None:
    """The data set that `path` names, in any case and with or without hyphens, unless there is such a path."""
    spelled = str(path).lower().replace("-", "").replace("_", "")
    return None if path.exists() else next((name for name in NAMES if name.replace("-", "") == spelled), None)


def fetch(name: str, options: LoadOptions) -> Path:
    """The folder with the set's files. One that is missing, or fails its checksum, is downloaded."""
    import pooch  # type: ignore[import-untyped]  # slow to import, and only this needs it

    from ..console import Console

    source, mirror = SOURCES[name], os.environ.get("CLAUSEWRIGHT_DATA_URL")
    chosen = os.environ.get("CLAUSEWRIGHT_DATA_DIR")
    folder = (Path(chosen).expanduser() if chosen else pooch.os_cache("clausewright")) / name
    if not chosen and not all(os.access(folder / file, os.R_OK) for file in source.checksums):
        folder = writable_cache(folder.parent) / name
    pooch.get_logger().setLevel("WARNING")
    for file, checksum in source.checksums.items():
        url = f"{mirror.rstrip('/')}/{name}/{file}" if mirror else source.url + file
        missing = not (folder / file).exists()
        if missing:
            options.say(f"Downloading {url} to {folder}.")
        console = options.console if missing and options.console else Console(quiet=True)
        try:
            with console.download_bar(file) as bar:
                pooch.retrieve(url, checksum, file, folder, progressbar=bar)
        except (OSError, ValueError) as error:
            cause = "it fails its checksum" if "does not match" in str(error) else type(error).__name__
            raise ClausewrightError(
                f"cannot download {url} ({cause}); try again, put that file in {folder}, "
                "or name a mirror in CLAUSEWRIGHT_DATA_URL"
            ) from error
    return folder


def load_digits() -> Dataset:
    """Returns scikit-learn's 1,797 handwritten digits, as grey 8×8 images scaled to 0–255.

    The test split is always the same fifth of each class.
    """
    from sklearn import datasets  # slow to import, and only this needs it

    digits = datasets.load_digits()
    images = np.rint(digits.images * (255 / _DARKEST))
    return Dataset(*Split.from_arrays(images, digits.target).hold_out(_TEST_FRACTION, seed=0))


def make_noisy_xor(seed: int = 0) -> Dataset:
    """Returns the synthetic task of the convolutional Tsetlin machine paper.

    Each image is 4×4 random bits, whose upper right 2×2 patch gives the class. 40% of the training labels are wrong.
    """
    rng = np.random.default_rng(seed)

    def split(count: int, noise: float) -> Split:
        images, labels = (
            rng.integers(2, size=(count, _SIDE, _SIDE), dtype=np.uint8),
            rng.integers(2, size=count),
        )
        images[:, :2, -2:] = _PATTERNS[labels, rng.integers(2, size=count)]
        flipped = rng.permutation(count) < round(noise * count)
        return Split(images, labels ^ flipped, ("line", "diagonal"))

    return Dataset(split(_TRAIN, _NOISE), split(_TEST, 0))
