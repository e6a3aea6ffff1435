"""One self-contained HTML page that shows what a model looks for, how it decides and how well it does."""

from .page import Budget, Explained, Hardware, Resource, write_explanation

__all__ = ["Budget", "Explained", "Hardware", "Resource", "write_explanation"]
