"""Machines that were trained elsewhere, as models of ours. `docs/import.md` describes them."""

from .files import import_file
from .plain import from_masks
from .tmu import from_tmu, tmu_script

__all__ = ["from_masks", "from_tmu", "import_file", "tmu_script"]
