"""Data sets: labelled images in memory, and the files that they come in.

`loading.py` is the way in. It has `folders.py` detect the format at a path, whose reader (`folders.py`, `tables.py` or
`arrays.py`) gives the unread splits of `sources.py`. `preprocessing.py` then makes the images of a `Split`.
"""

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
