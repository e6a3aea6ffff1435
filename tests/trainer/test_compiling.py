import subprocess
import sys

TRAIN = """
from numba.core import event

from clausewright import load_digits
from clausewright.trainer import train

specialists = [{"view": "edges", "window": 2}, {"view": "otsu", "window": "whole", "augment": {"warp": 0.1}}]
recipe = {"clauses_per_class": 10, "T": 15, "s": 3, "epochs": 1, "specialist": specialists}
with event.install_recorder("numba:compile") as compiled:
    train(load_digits().train[:100], recipe | {"compress": {"clauses": 20, "rounds": 1}}, device="cpu", quiet=True)
print(sorted({each.data["dispatcher"].py_func.__name__ for _, each in compiled.buffer}))
"""


def test_a_second_process_that_trains_compiles_nothing():
    exec(TRAIN, {})
    assert subprocess.run([sys.executable, "-c", TRAIN], capture_output=True, text=True, check=True).stdout == "[]\n"
