"""What the checks of `gpu.py` share."""

from dataclasses import dataclass
from pathlib import Path

from clausewright import Split

MODELS = Path(__file__).resolve().parents[1] / "models"
# YTM's workload: three planes, a 5×5 window and 1,500 clauses a class. T and s are the paper's for this view.
YTM = {"specialist": [{"view": "adaptive-gaussian", "window": 5, "clauses_per_class": 1500, "T": 1875, "s": 3.5}]}

Verdict = tuple[bool, str]
"""Whether a check passed, and what it found."""


@dataclass(frozen=True)
class Bench:
    data: Path
    train: Split
    test: Split
    folder: Path
    pycuda_python: str
