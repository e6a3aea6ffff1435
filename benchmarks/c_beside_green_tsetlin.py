"""Times our C beside green-tsetlin's, on one flat machine: `python benchmarks/c_beside_green_tsetlin.py MNIST`.

Both get the very same clauses, compiler and flags, and take turns in one process. green-tsetlin is handed finished
bits, and we start from pixels. uv runs it in an environment of its own.
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from peers.environments import PEERS

from clausewright import Composite, load_dataset
from clausewright.export.c import write_c
from clausewright.sim.c import host_compiler
from clausewright.trainer import load_recipe, train

RECIPE = """
[[specialist]]
name = "flat"
view = {{ name = "threshold", level = 75 }}
window = "whole"
clauses_per_class = {clauses_per_class}
T = {T}
s = 10
budget = {budget}
epochs = 5
"""
EXPORTERS = ("simple_c", "topological_c")
TIMER = """
#include <stdio.h>
#include <time.h>
#include "model.h"
int simple_c(uint8_t *), topological_c(uint8_t *);
static uint8_t pixels[IMAGES][MODEL_INPUT_BYTES], bits[IMAGES][MODEL_INPUT_BYTES], answers[IMAGES];
static model_workspace work;
int main(void)
{
    if (!fread(pixels, sizeof pixels, 1, stdin) || !fread(bits, sizeof bits, 1, stdin)) return 1;
    for (int turn = 0; turn < 3 * 7; turn++) {
        clock_t start = clock();
        for (int i = 0; i < IMAGES; i++)
            answers[i] = turn % 3 == 0 ? (int)model_classify(&work, pixels[i])
                       : turn % 3 == 1 ? simple_c(bits[i]) : topological_c(bits[i]);
        printf("%f", 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / IMAGES);
        for (int i = 0; i < IMAGES; i++) printf(" %d", answers[i]);
        puts("");
    }
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="MNIST")
    parser.add_argument("--clauses-per-class", type=int, default=200)
    parser.add_argument("--budget", type=int, default=32, help="of literals in a clause")
    parser.add_argument("--flags", default="-O2")
    arguments = parser.parse_args()
    dataset = load_dataset(arguments.data)
    assert dataset.train and dataset.test
    with tempfile.TemporaryDirectory() as name:
        folder, images = Path(name), dataset.test.images
        (folder / "flat.toml").write_text(RECIPE.format(**vars(arguments), T=5 * arguments.clauses_per_class))
        model = train(dataset.train, load_recipe(folder / "flat.toml"), device="cpu", threads=1, quiet=True).model
        export_both(model, folder)
        compile_all(folder, [*shlex.split(arguments.flags), f"-DIMAGES={len(images)}"])
        bits = model.specialists[0].view.planes(images)
        timed = subprocess.run(
            folder / "timer", input=images.tobytes() + bits.tobytes(), capture_output=True, check=True
        )
        sizes = [(folder / f"{part}.o").stat().st_size for part in ("model", *EXPORTERS)]
    turns = np.loadtxt(timed.stdout.splitlines()).reshape(-1, 3, 1 + len(images))
    times, expected = np.median(turns[:, :, 0], axis=0), model.predict(images)
    print(
        f"{model.clause_count:,} clauses of {model.specialists[0].clauses.lengths.mean():.1f} literals, "
        f"{np.mean(expected == dataset.test.labels):.2%} accurate, with {arguments.flags}.\n"
    )
    print("| Export | µs an image | Times ours | Object file, KB | Answers unlike Python's |\n|---|--:|--:|--:|--:|")
    for export, time, size, answers in zip(("Clausewright", *EXPORTERS), times, sizes, turns[0, :, 1:], strict=True):
        print(f"| {export} | {time:.2f} | {time / times[0]:.1f} | {size / 1024:,.0f} | {np.sum(answers != expected)} |")


def export_both(model: Composite, folder: Path) -> None:
    write_c(model, folder)
    (machine,) = model.specialists
    assert machine.owners is not None
    weights = machine.weights[:, None] * (machine.owners[:, None] == np.arange(model.classes))
    np.savez(folder / "clauses.npz", include=machine.clauses.include(), weights=weights)
    script = Path(__file__).with_name("c_green_tsetlin_peer.py").resolve()
    subprocess.run([PEERS["green-tsetlin"].python(), script], cwd=folder, check=True)


def compile_all(folder: Path, flags: list[str]) -> None:
    (folder / "timer.c").write_text(TIMER)
    commands = [["-c", "-x", "c", f"-Dpredict_tm={each}", f"{each}.h"] for each in EXPORTERS]
    commands += [["-c", "model.c"], ["timer.c", "model.o", *(f"{each}.o" for each in EXPORTERS), "-o", "timer"]]
    for command in commands:
        subprocess.run([*host_compiler(), *flags, *command], cwd=folder, check=True)


if __name__ == "__main__":
    main()
