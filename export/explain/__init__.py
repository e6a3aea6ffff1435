"""One self-contained HTML page that shows what a model looks for, how it decides and how well it does."""

from .page import Explained, write_explanation
from .rows import Hardware, Resource

__all__ = ["Explained", "Hardware", "Resource", "write_explanation"]
