"""Labelled images, and the files that they come in."""

from .dataset import Dataset, Split

__all__ = ["Dataset", "Split"]
