"""Labelled images, and the files that they come in."""

from .dataset import Dataset, Split
from .digits import load_digits
from .inputs import read_images, read_inputs
from .loading import load_dataset, load_inputs, load_split
from .noisy_xor import make_noisy_xor

__all__ = [
    "Dataset",
    "Split",
    "load_dataset",
    "load_digits",
    "load_inputs",
    "load_split",
    "make_noisy_xor",
    "read_images",
    "read_inputs",
]
