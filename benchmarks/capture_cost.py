# amaranth: UnusedElaboratable=no
"""What captures cost, beside Yosys and nextpnr: `python benchmarks/capture_cost.py [--folder DIR]`.

It exits with a non-zero status if an estimate is off by more than a fifth. Counts are kept in the folder.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cost_model import PACKERS, packed

from clausewright.capture import Camera, Capture
from clausewright.capture.quantiles import fit_readings
from clausewright.hdl.capture import stage_for
from clausewright.hdl.capture.block import CaptureBlock

TOLERANCE = 0.2


def captures() -> Iterator[Capture]:
    yield Camera.of("320x240:rgb565be")
    yield Camera.of("640x480:yuyv")
    yield Camera.of("160x120:grey", (28, 28))
    yield Camera.of("320x240:rgb888", (48, 48), "grey")
    rng = np.random.default_rng(0)
    yield fit_readings(rng.normal(size=(500, 30)))
    yield fit_readings(rng.integers(-2000, 2000, (500, 120)).astype(np.int16))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/cost-model"))
    folder, errors = parser.parse_args().folder, []
    print("| Chip | Capture | LUTs, estimated | Packed | Error | RAMs, estimated | Packed |")
    for chip in PACKERS:
        for capture in captures():
            stage = stage_for(capture)
            ours, real = stage.cost(chip), packed(CaptureBlock(stage), chip, folder)
            errors.append(ours.luts / real.luts - 1)
            luts = f"{ours.luts:,} | {real.luts:,} | {errors[-1]:+.1%}"
            print(f"| {chip.name} | {capture.describe()} | {luts} | {ours.block_rams} | {real.block_rams} |", flush=True)
    sys.exit(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    main()
