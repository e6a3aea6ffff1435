"""The wired core, which is a model built as gates."""

from .core import Wired, WiredCore

__all__ = ["Wired", "WiredCore"]
