"""What the tests of the exporters, the core and the simulators share."""

import re
import subprocess
from dataclasses import replace

import numpy as np

from clausewright import Clauses, make_view
from clausewright.sim.simulators import VERILOG_SIMULATORS
from clausewright.views import register_host_view
from support.declarations import random_view
from support.models import composite_of, random_images, random_specialist
from support.tools import skip_unless


def need(simulator):
    """Skips a test whose simulator does not work here. In CI, fails it."""
    obstacle = None if simulator == "amaranth" else VERILOG_SIMULATORS[simulator].obstacle()
    skip_unless(not obstacle, f"{simulator}: {obstacle}")
    return simulator


def run_exported_bench(folder):
    """By the command in the data sheet."""
    need("icarus")
    (command,) = re.findall(r"^    (iverilog .*)", (folder / "clausewright_data_sheet.md").read_text("utf-8"), re.M)
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, timeout=200)
    return done.returncode, done.stdout + done.stderr


def resampled(images, *, height: int, width: int, planes: int):
    """A host view of any size."""
    flat = images.reshape(len(images), -1)
    picked = flat[:, np.arange(planes * height * width) * 7 % flat.shape[1]]
    return (picked >> np.arange(picked.shape[1]) % 8 & 1 == 1).reshape(-1, planes, height, width)


register_host_view("resampled", resampled)


def random_model(rng):
    """One to four specialists of every kind, some of which share a view."""
    shape = (int(rng.integers(1, 8)), int(rng.integers(1, 8)), int(rng.choice([1, 3])))
    classes = int(rng.choice([2, 3, 5, 11]))
    sizes = dict(zip(("height", "width", "planes"), rng.integers(1, [8, 8, 12]).tolist(), strict=True))
    views = [
        make_view(str(rng.choice(["threshold", "thermometer"]))),
        make_view(str(rng.choice(["adaptive-mean", "adaptive-gaussian"])), block=int(rng.choice([3, 5, 11]))),
        random_view(rng, shape),
        random_view(rng, shape),
        make_view("resampled", **sizes),
    ]
    specialists = []
    for index, choice in enumerate(rng.integers(len(views), size=rng.integers(1, 5))):
        view = views[choice]
        window = rng.integers(1, np.add(view.output_shape(shape)[:2], 1)).tolist()
        specialists.append(
            random_specialist(
                rng, view, shape, window if rng.random() < 0.8 else None,
                clauses=int(rng.choice([1, 9, 30, 80])), classes=classes, shared=rng.random() < 0.5,
                top=int(rng.choice([1, 100, 2**31 - 1])), multiplier=int(rng.choice([1, 3, 2**20 + 1])),
                name=f"specialist {index}",
            )
        )  # fmt: skip
    bias = tuple(rng.integers(-50, 50, classes).tolist()) if rng.random() < 0.5 else ()
    return composite_of(shape, *specialists, classes=classes, bias=bias)


def small_case(images=12):
    """A model of two streaming views and a host view, and images for it."""
    rng, shape = np.random.default_rng(5), (6, 7, 3)
    host = make_view("resampled", height=4, width=3, planes=10)
    model = composite_of(
        shape,
        random_specialist(rng, make_view("thermometer"), shape, (2, 3), clauses=20, multiplier=3),
        random_specialist(rng, make_view("adaptive-mean", block=3), shape, (3, 2), clauses=40, shared=True),
        random_specialist(rng, host, shape, None),
        bias=(1, -2, 3),
    )
    return model, random_images(rng, images, shape)


def with_first_specialist(model, **changes):
    return replace(model, specialists=(replace(model.specialists[0], **changes), *model.specialists[1:]))


def with_flipped_include(model, clause, literal):
    clauses = model.specialists[0].clauses
    include = clauses.include()
    include[clause, literal] ^= True
    return with_first_specialist(model, clauses=Clauses.from_include(clauses.geometry, include))


def with_changed_weight(model, clause, change=1):
    weights = model.specialists[0].weights.copy()
    weights[clause] += change
    return with_first_specialist(model, weights=weights)
