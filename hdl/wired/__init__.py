"""The wired core: a model as gates."""

from .core import WiredCore
from .shape import Wired

__all__ = ["Wired", "WiredCore"]
