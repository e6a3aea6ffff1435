"""`fit`, which joins all the parts. Importing it imports the trainer."""

from .fitting import fit

__all__ = ["fit"]
