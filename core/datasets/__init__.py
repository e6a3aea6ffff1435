"""Labelled images, and the files that they come in."""

from .loading import load_dataset, load_inputs, load_split, read_images, read_inputs
from .splits import Dataset, Split
from .standard import load_digits, make_noisy_xor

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
