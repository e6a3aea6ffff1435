"""A model in forms that other tools read."""

from .fingerprint import fingerprint
from .masks import write_masks

__all__ = ["fingerprint", "write_masks"]
