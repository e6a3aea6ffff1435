"""Tells which kind of machine an `.npz` file holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from clausewright import Composite
from clausewright.atomic import PathLike
from clausewright.datasets.arrays import NpzFile
from clausewright.datasets.labels import listed
from clausewright.errors import naming, require
from clausewright.views import View

from .exported import decode_export
from .plain import from_masks
from .tmu import decode_tmu

_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib"}
_PICKLE_STARTS = {bytes([0x80, protocol]) for protocol in range(2, 6)}


def import_file(
    path: PathLike,
    *,
    window: int | Sequence[int] | None = None,
    view: View | str | None = None,
    image_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
) -> Composite:
    """The model in a file of `save_tmu`, of `write_masks`, or of the arrays that `from_masks` takes."""
    file = Path(path)
    with naming(file):
        with file.open("rb") as stream:
            require(
                file.suffix.lower() not in _PICKLE_SUFFIXES and stream.read(2) not in _PICKLE_STARTS,
                "it is a pickle, and loading one could run any code; if it is yours, load it beside TMU "
                "and save it with the script that `clausewright import --tmu-script` prints",
            )
        arrays = _Arrays(file)
        if "save_tmu_version" in arrays:
            require(window is None, "a TMU machine has its own window; give none")
            return decode_tmu(arrays, view=view, image_shape=image_shape, class_names=class_names)
        if "description" in arrays and "include" not in arrays:
            require(
                all(option is None for option in (window, view, image_shape, class_names)),
                "an export has its own windows, views, image shape and class names; give none",
            )
            return decode_export(arrays)
        optional = {name: arrays[name].tolist() for name in ("bias", "class_names") if name in arrays}
        return from_masks(
            arrays["include"],
            arrays["weights"],
            bias=optional.get("bias"),
            window=window,
            view=view,
            image_shape=image_shape,
            class_names=optional.get("class_names") if class_names is None else class_names,
        )


class _Arrays(dict[str, NDArray[Any]]):
    """Reads each array when it is first asked for, since a file may hold a data set too."""

    def __init__(self, file: Path) -> None:
        self._archive = NpzFile(file)

    def __contains__(self, name: object) -> bool:
        return name in self._archive.members

    def __missing__(self, name: str) -> NDArray[Any]:
        require(
            name in self,
            f"it lacks the array {name!r}, and holds {listed(list(self._archive.members)) or 'none'}; "
            "give a file of save_tmu.py, an exported masks.npz, or the arrays include and weights",
        )
        return self.setdefault(name, self._archive.read(name))
