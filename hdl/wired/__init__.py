"""The wired core: a model as gates."""

from .core import Wired, WiredCore

__all__ = ["Wired", "WiredCore"]
