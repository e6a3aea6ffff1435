"""Times the Verilog export and verification. `docs/speed.md` holds the figures.

python benchmarks/hardware.py export 2000 20000 MODEL [--classes 100]
python benchmarks/hardware.py verify MODEL DATA 200 verilator icarus [--board B] [--core C] [--netlist]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from clausewright import Clauses, Composite, Geometry, Specialist, load_split, make_view
from clausewright.sim import SIMULATORS, verify

LITERALS = 20


def random_composite(count: int, classes: int) -> Composite:
    """Random literals share least, so they are the slowest to export."""
    rng, geometry = np.random.default_rng(0), Geometry(32, 32, 24, 5, 5)
    include = np.zeros((count, 2, geometry.features), np.bool_)
    for mask in include:
        pixels = geometry.position_features + rng.choice(geometry.pixel_features, LITERALS, replace=False)
        mask[rng.integers(2, size=LITERALS), pixels] = True
    clauses = Clauses.from_include(geometry, include.reshape(count, -1))
    weights, owners = rng.integers(1, 100, count), np.arange(count) % classes
    specialist = Specialist("random", make_view("thermometer"), clauses, weights, owners)
    return Composite((32, 32, 3), tuple(map(str, range(classes))), (specialist,))


@contextmanager
def timed(label: str) -> Iterator[None]:
    """Prints the processor time too, that of the simulators included, because other work disturbs it less."""
    wall, processor = time.perf_counter(), sum(os.times()[:4])
    yield
    wall, processor = time.perf_counter() - wall, sum(os.times()[:4]) - processor
    print(f"{label}: {wall:.1f} s, {processor:.1f} s of processor time")


def time_export(arguments: argparse.Namespace) -> None:
    """Through the command line, from its start to its exit."""
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/model.safetensors" if name.isdigit() else name
            if name.isdigit():
                random_composite(int(name), arguments.classes).save(path)
            command = [sys.executable, "-m", "clausewright.cli", "export", path, "-o", f"{folder}/design"]
            with timed(name):
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def time_verify(arguments: argparse.Namespace) -> None:
    model, data = Composite.load(arguments.model), arguments.data
    images = (np.load(data) if data.endswith(".npy") else load_split(data).images)[: arguments.count]
    options = {name: getattr(arguments, name) for name in ("board", "core", "netlist")}
    for simulator in arguments.simulators:
        with timed(simulator):
            result = verify(model, images, simulator=simulator, **options)
            print(
                f"{result.mismatches} mismatches; {result.cycles_per_image} clocks an image in the {result.core} core"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    export = commands.add_parser("export")
    export.add_argument("models", nargs="+", help="a model's file, or a number of random clauses")
    export.add_argument("--classes", type=int, default=10, help="of the random models")
    export.set_defaults(run=time_export)
    check = commands.add_parser("verify")
    check.add_argument("model")
    check.add_argument("data", help="a data set, or images in an .npy file")
    check.add_argument("count", type=int)
    check.add_argument("simulators", choices=SIMULATORS, nargs="+")
    check.add_argument("--board")
    check.add_argument("--core")
    check.add_argument("--netlist", action="store_true")
    check.set_defaults(run=time_verify)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
