"""What a peer is handed, in a folder. Its environment has NumPy, and none of Clausewright."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Work:
    settings: dict[str, Any]
    """A specialist's recipe, and `classes`, `literals`, `blank` and the `seconds` to spend on a figure."""
    automata: np.ndarray
    """(clauses, words, 8): bit b of word w of slice k is bit k of the state of literal 32 · w + b."""
    weights: np.ndarray
    """(classes, clauses a class). The first half of a class's are positive."""
    train: np.ndarray
    """Bits shaped (images, rows, columns, planes), or (images, features) for a flat machine, as are the others."""
    labels: np.ndarray
    test: np.ndarray
    warm_up: np.ndarray
    """What the automata have learned from, if the machine is flat."""
    warm_up_labels: np.ndarray

    @property
    def flat(self) -> bool:
        return self.train.ndim == 2

    @property
    def size(self) -> tuple[int, int, float]:
        """The three arguments that every library takes."""
        return self.settings["clauses_per_class"], self.settings["T"], float(self.settings["s"])

    def state_bit(self, bit: int) -> np.ndarray:
        """(clauses, literals). Bit 7 says which literals are included."""
        packed = np.ascontiguousarray(self.automata[:, :, bit]).view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self.settings["literals"], bitorder="little")

    def save(self, folder: Path) -> None:
        (folder / "settings.json").write_text(json.dumps(self.settings))
        for field in fields(self)[1:]:
            np.save(folder / field.name, getattr(self, field.name))

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = [np.asarray(np.load(folder / f"{field.name}.npy", mmap_mode="c")) for field in fields(cls)[1:]]
        return cls(json.loads((folder / "settings.json").read_text()), *arrays)
