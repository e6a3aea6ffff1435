# amaranth: UnusedElaboratable=no
"""The cost model beside Yosys and nextpnr: `python benchmarks/cost_model.py [--fit] [--folder DIR]`.

It checks cores that the model was not calibrated on, and exits with a non-zero status if one is off by more than
15%. `--fit` takes the calibration designs, and prints the wired core's coefficients. Counts are kept in the folder.
"""

import argparse
import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from skimage import data

from clausewright import Clauses, Composite, Geometry, Specialist, make_view
from clausewright.hdl.boards.routing import read_cells
from clausewright.hdl.boards.synthesis import synthesis_commands
from clausewright.hdl.choice import CoreShape
from clausewright.hdl.cost import ECP5_85F, UP5K, Chip, Cost
from clausewright.hdl.engine import engine_shapes
from clausewright.hdl.tools import run_tool
from clausewright.hdl.verilog import MODULE, to_verilog
from clausewright.hdl.wired import Wired, costing
from clausewright.hdl.wired.plan import WiredPlan

TOLERANCE = 0.15
PRIOR_WEIGHT = 0.03  # how firmly a fit holds to the present coefficients, where the designs say little
PACKERS = {UP5K: ["nextpnr-ice40", "--up5k", "--package", "sg48"], ECP5_85F: ["nextpnr-ecp5", "--85k"]}


class Case(NamedTuple):
    views: str
    image: tuple[int, int, int]
    window: int
    clauses: int
    """On each view."""
    literals: int
    classes: int
    bits: int
    width: int = 1
    core: str = "wired"


CALIBRATION = [
    Case("thermometer", (12, 12, 1), 3, 20, 4, 2, 2),
    Case("thermometer", (12, 12, 1), 3, 20, 4, 5, 20),
    Case("threshold", (28, 28, 1), 10, 200, 9, 10, 8),
    Case("thermometer", (16, 16, 3), 3, 120, 6, 4, 4, width=2),
    Case("edges", (28, 28, 1), 3, 40, 8, 10, 4),
    Case("adaptive-mean", (20, 20, 1), 5, 30, 12, 20, 6),
    Case("texture", (16, 24, 1), 2, 60, 4, 3, 3, width=2),
    Case("gradients", (32, 32, 3), 4, 100, 8, 10, 4),
    Case("gradients", (16, 16, 1), 4, 300, 7, 10, 4),
    Case("thermometer", (16, 16, 3), 2, 260, 9, 3, 3),
]
HELD_OUT = [
    Case("adaptive-gaussian", (24, 24, 1), 6, 80, 10, 5, 5),
    Case("colour", (32, 32, 3), 3, 60, 7, 10, 4),
    Case("contrast threshold", (18, 12, 3), 3, 50, 5, 7, 3),
    Case("lines", (28, 28, 1), 3, 64, 8, 10, 4, width=4),
    Case("thermometer", (28, 28, 1), 6, 250, 11, 10, 4),
    Case("thermometer", (20, 20, 3), 3, 400, 6, 10, 4, width=2),
    Case("contrast", (24, 20, 3), 3, 300, 6, 6, 4, width=32, core="engine"),
    Case("adaptive-mean lines", (28, 28, 1), 4, 500, 9, 20, 8, width=64, core="engine"),
]


def made_up(case: Case) -> Composite:
    """Random clauses and weights, on views that are fitted to crops of a photograph."""
    rng, (height, width, channels) = np.random.default_rng(0), case.image
    photograph = data.astronaut()[..., :channels]
    crops = np.stack([photograph[y : y + height, x : x + width] for y, x in rng.integers(400, size=(200, 2))])
    specialists = []
    for name in case.views.split():
        view = make_view(name).fitted(crops)
        geometry = Geometry(*view.output_shape(case.image), case.window, case.window)
        features = [rng.permutation(geometry.pixel_features)[: case.literals] for _ in range(case.clauses)]
        literals = 2 * np.concatenate(features) + rng.integers(2, size=case.clauses * case.literals)
        sides = np.repeat([geometry.patch_rows, geometry.patch_columns], 2)
        insets = rng.integers(sides // 2, size=(case.clauses, 4))
        boxes = np.where([True, False] * 2, insets, sides - insets)
        clauses = Clauses(geometry, case.literals * np.arange(case.clauses + 1), literals, boxes)
        weights = rng.integers(-(1 << case.bits - 1), 1 << case.bits - 1, (case.clauses, case.classes))
        specialists.append(Specialist(name, view, clauses, weights))
    return Composite(case.image, tuple(map(str, range(case.classes))), tuple(specialists))


def packed(shape: CoreShape, model: Composite, chip: Chip, folder: Path) -> Cost:
    verilog = to_verilog(shape.core(model, chip), MODULE)
    script = "; ".join(["read_verilog core.v", *synthesis_commands(chip, MODULE), "write_json core.json"])
    folder = folder / hashlib.sha256((script + verilog).encode()).hexdigest()[:16]
    if not (folder / "report.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "core.v").write_text(verilog)
        run_tool("yosys", ["-q", "-p", script], folder)
        tool, *device = PACKERS[chip]
        run_tool(tool, [*device, "--json", "core.json", "--pack-only", "--report", "report.json"], folder)
    return read_cells(json.loads((folder / "report.json").read_bytes()), chip)


def measured(cases: list[Case], chip: Chip, folder: Path) -> Iterator[tuple[Composite, Case, Cost, float]]:
    for case in cases:
        model = made_up(case)
        shapes = [Wired(case.width)] if case.core == "wired" else engine_shapes(model, chip)
        shape = next(each for each in shapes if each.width == case.width)
        estimate, real = shape.cost(model, chip), packed(shape, model, chip, folder)
        error = estimate.luts / real.luts - 1
        counts = f"{estimate.luts:,} | {real.luts:,} | {error:+.1%} | {estimate.block_rams} | {real.block_rams}"
        print(
            f"| {chip.name} | {case.core} {case.width} | {case.views} | {model.clause_count} | {counts} |", flush=True
        )
        yield model, case, real, error


def fit(chip: Chip, folder: Path) -> None:
    """Least squares on the relative errors."""
    present, rows, targets = costing.part_luts(chip), [], []
    for model, case, real, _ in measured(CALIBRATION, chip, folder):
        plan = WiredPlan(model, case.width)
        rows.append([costing.parts(plan)[name] / real.luts for name in present])
        targets.append(1 - costing.memories_cost(plan, chip).luts / real.luts)
    prior = np.array(list(present.values()))
    pull = PRIOR_WEIGHT * np.diag(1 / np.maximum(prior, 1))
    luts, _ = nnls(np.vstack([rows, pull]), np.concatenate([targets, pull @ prior]))
    print(chip.name, dict(zip(present, luts.round(2).tolist(), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--folder", type=Path, default=Path("build/cost-model"))
    arguments = parser.parse_args()
    print("| Chip | Core and width | Views | Clauses | LUTs, estimated | Packed | Error | RAMs, estimated | Packed |")
    if arguments.fit:
        for chip in PACKERS:
            fit(chip, arguments.folder)
    else:
        errors = [error for chip in PACKERS for *_, error in measured(HELD_OUT, chip, arguments.folder)]
        sys.exit(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    main()
