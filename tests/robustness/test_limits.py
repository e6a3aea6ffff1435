"""What is past a limit is refused before any work, with the limit in the message. benchmarks/limits.py times it."""

import os
import resource
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from clausewright import ClausewrightError, make_view
from clausewright.limits import MAX_COUNTS
from clausewright.trainer import compress, load_recipe, train, tune
from support.commands import run
from support.models import composite_of, random_specialist
from support.training import save_npz, small_digits, small_recipe

COMMANDS = {
    "clauses": "compress absent absent -o o",
    "clauses_per_class": "train absent -o o",
    "epochs": "tune absent -o o",
    "rounds": "compress absent absent -o o",
    "trials": "tune absent -o o",
    "threads": "evaluate absent absent",
    "images": "export absent -o o",
}


@pytest.fixture
def model():
    return composite_of((8, 8, 1), random_specialist(np.random.default_rng(0), make_view("threshold"), (8, 8, 1), None))


@pytest.mark.parametrize(("name", "most"), MAX_COUNTS.items())
def test_an_option_is_refused_before_any_file_is_read(name, most):
    command = *COMMANDS[name].split(), f"--{name.replace('_', '-')}"
    assert f"limit of {most:,}" in run(*command, most + 1, status=1).stderr
    assert "absent" in run(*command, most, status=1).stderr


@pytest.mark.parametrize("value", [10**10, 10**400])
def test_python_and_recipes_have_the_same_limits(value, model, tmp_path):
    digits, recipe = small_digits(), small_recipe()
    calls = [
        *(
            (name, lambda **given: train(digits, recipe, **given))
            for name in ("epochs", "clauses_per_class", "threads")
        ),
        *((name, lambda **given: load_recipe(recipe | given)) for name in ("epochs", "clauses_per_class")),
        *((name, lambda **given: compress(model, digits, **given)) for name in ("clauses", "rounds")),
        ("trials", lambda **given: tune(digits, output=tmp_path / "r", **given)),
    ]
    for name, call in calls:
        with pytest.raises(ClausewrightError, match=f"{name} is {value}.* {MAX_COUNTS[name]:,}"):
            call(**{name: value})


def test_too_many_specialists_and_too_long_a_recipe(model, tmp_path):
    with pytest.raises(ClausewrightError, match="at most 1,024"):
        replace(model, specialists=model.specialists * 1025)
    with pytest.raises(ClausewrightError, match="at most 1,024"):
        load_recipe(small_recipe(specialist=[{"view": "otsu", "window": 1}] * 1025))
    (tmp_path / "r.toml").write_text("#" * (2**20 + 1))
    with pytest.raises(ClausewrightError, match="limit of 1 MB"):
        load_recipe(tmp_path / "r.toml")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not hold a process to the cap")
def test_a_job_that_a_memory_cap_has_no_room_for_is_refused_before_it_starts(tmp_path):
    data = save_npz(small_digits(), tmp_path / "d.npz")
    options = "--recipe", "thermometer", "--clauses-per-class", "100000", "--device", "cpu", "--threads", "1"
    done = subprocess.run(
        [sys.executable, "-m", "clausewright.cli", "train", data, "-o", tmp_path / "m", *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each of its threads reserves address space
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "needs about" in done.stderr and done.stderr.count("\n") == 1
