# amaranth: UnusedElaboratable=no
"""The engine's cost model beside Yosys and nextpnr: `python benchmarks/engine_cost.py [--fit] [--folder DIR]`.

As `cost_model.py`, but over lanes and clause units too. `--fit` prints the LUTs of each part.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cost_model import PRIOR_WEIGHT, TOLERANCE, Case, made_up, packed
from scipy.optimize import nnls

from clausewright.hdl.cost import ECP5_25F, ECP5_85F, UP5K, Chip, Cost
from clausewright.hdl.engine import Engine, engine_shapes
from clausewright.hdl.engine.estimate import PART_LUTS, parts

# Each with the most lanes that it is to have.
CALIBRATION = [
    (Case("threshold", (8, 8, 1), 3, 20, 4, 2, 4, width=16), 1),
    (Case("thermometer", (16, 16, 3), 3, 20, 4, 5, 20, width=128), 4),
    (Case("adaptive-mean", (20, 20, 1), 5, 30, 12, 20, 6, width=32), 2),
    (Case("adaptive-gaussian", (32, 32, 3), 5, 30, 8, 10, 4, width=32), 2),
    (Case("edges", (28, 28, 1), 3, 40, 8, 10, 4, width=16), 1),
    (Case("edges colour texture", (32, 32, 3), 3, 40, 8, 10, 4, width=64), 4),
    (Case("gradients", (32, 32, 3), 4, 100, 8, 3, 4, width=256), 1),
    (Case("texture", (16, 24, 1), 2, 60, 4, 3, 3, width=32), 8),
]
HELD_OUT = [
    (Case("edges threshold", (28, 28, 1), 3, 64, 8, 10, 4, width=128), 2),
    (Case("colour lines gradients", (32, 32, 3), 3, 60, 7, 43, 8, width=32), 4),
    (Case("adaptive-gaussian thermometer", (21, 40, 1), 4, 50, 14, 4, 12, width=64), 1),
    (Case("contrast", (16, 16, 3), 3, 50, 5, 7, 5, width=16), 8),
]


def measured(cases: list[tuple[Case, int]], chip: Chip, folder: Path) -> Iterator[tuple[Engine, Cost, Cost]]:
    for case, lanes in cases:
        model = made_up(case)
        shapes = engine_shapes(model, ECP5_25F if chip == ECP5_85F else chip)  # less memory is quicker to map
        engine = [each for each in shapes if each.width == case.width and max(each.lanes, each.banks) <= lanes][-1]
        estimate, real = engine.cost(model, chip), packed(engine, model, chip, folder)
        design = f"{chip.name} | {case.views} | {engine.width} | {engine.lanes} | {engine.units}"
        luts = f"{estimate.luts:,} | {real.luts:,} | {estimate.luts / real.luts - 1:+.1%}"
        print(f"| {design} | {luts} | {estimate.block_rams} | {real.block_rams} |", flush=True)
        yield engine, estimate, real


def fit(chip: Chip, folder: Path) -> None:
    """Least squares on the relative errors."""
    results = measured(CALIBRATION, chip, folder)
    rows = [[parts(engine, chip)[name] / real.luts for name in PART_LUTS] for engine, _, real in results]
    prior = np.array([luts[chip.family == "ecp5"] for luts in PART_LUTS.values()])
    pull = PRIOR_WEIGHT * np.diag(1 / prior)
    luts, _ = nnls(np.vstack([rows, pull]), np.concatenate([np.ones(len(rows)), pull @ prior]))
    print(chip.name, dict(zip(PART_LUTS, luts.round(2).tolist(), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--folder", type=Path, default=Path("build/cost-model"))
    arguments = parser.parse_args()
    print("| Chip | Views | Width | Lanes | Units | LUTs, estimated | Packed | Error | RAMs, estimated | Packed |")
    if arguments.fit:
        for chip in (UP5K, ECP5_85F):
            fit(chip, arguments.folder)
        return
    results = [each[1:] for chip in (UP5K, ECP5_85F) for each in measured(HELD_OUT, chip, arguments.folder)]
    sys.exit(
        any(abs(ours.luts / real.luts - 1) > TOLERANCE or ours.block_rams != real.block_rams for ours, real in results)
    )


if __name__ == "__main__":
    main()
