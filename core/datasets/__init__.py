"""Labelled images, and the files that they come in."""

from .dataset import Dataset, Split
from .digits import load_digits
from .loading import load_dataset, load_inputs, load_split, read_inputs
from .noisy_xor import make_noisy_xor
from .unlabelled import read_images

__all__ = ["Dataset", "Split", "load_dataset", "load_digits", "load_split", "make_noisy_xor", "read_images", "load_inputs", "read_inputs"]
