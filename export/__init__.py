"""A model in forms that other tools read, and other tools' machines as models."""

from .importers import from_masks, from_tmu, import_file
from .masks import write_masks
from .metadata import fingerprint

__all__ = ["fingerprint", "from_masks", "from_tmu", "import_file", "write_masks"]
