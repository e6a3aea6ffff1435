"""Holds the hardware's answers against the model's."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.atomic import PathLike
from clausewright.hdl.design import design_faults
from clausewright.parallel import Progress, no_progress

from .coverage import firing_counts
from .simulation import run_hardware
from .simulators import AMARANTH

_SHOWN_MISMATCHES = 5


@dataclass(frozen=True)
class Mismatch:
    """An image on which the hardware and the model differ."""

    image: int
    model_sums: tuple[int, ...]
    hardware_sums: tuple[int, ...]
    model_class: int
    hardware_class: int

    def __str__(self) -> str:
        for index, (model, hardware) in enumerate(zip(self.model_sums, self.hardware_sums, strict=True)):
            if model != hardware:
                return f"image {self.image}: class {index} sums to {hardware} in hardware, {model} in the model"
        return f"image {self.image}: class {self.hardware_class} in hardware, {self.model_class} in the model"


@dataclass(frozen=True)
class Verification:
    passed: bool
    """There is no mismatch and no design fault."""
    images: int
    mismatches: int
    """Images with a wrong class sum or class."""
    first_mismatches: tuple[Mismatch, ...]
    design_faults: tuple[str, ...]
    """Why the files of `design` are not the model's export. These do not depend on the images."""
    simulator: str
    verilog_simulated: bool
    """False for Amaranth's simulator, which runs the design that the Verilog would be written from."""
    clauses: int
    clauses_fired: int
    """Those that fired on at least one image. A fault in any other could go unseen."""
    clauses_toggled: int
    """Those that fired on one image and not on another."""
    seconds: float


def verify(
    model: Composite,
    images: ArrayLike,
    *,
    simulator: str = "auto",
    design: PathLike | None = None,
    timeout: float | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Simulates the wired core on `images`, and compares every class sum and class with the model's.

    `design` is a folder that `write_verilog` wrote; without one, the model is exported afresh. `timeout`
    limits the whole run, in seconds; without one, a simulator is stopped once it makes no progress.
    A run that does not yield one answer for each image raises `ClausewrightError`.
    """
    started = time.perf_counter()
    pixels = model.check_images(images)
    faults = () if design is None else design_faults(model, design)
    answers = run_hardware(model, pixels, simulator, design, timeout, progress)
    sums = model.class_sums(pixels)
    classes = sums.argmax(1)
    wrong = np.flatnonzero((answers.class_sums != sums).any(1) | (answers.classes != classes)).tolist()
    counts = firing_counts(model, pixels)
    return Verification(
        passed=not wrong and not faults,
        images=len(pixels),
        mismatches=len(wrong),
        first_mismatches=tuple(
            Mismatch(
                image,
                tuple(sums[image].tolist()),
                tuple(answers.class_sums[image].tolist()),
                int(classes[image]),
                int(answers.classes[image]),
            )
            for image in wrong[:_SHOWN_MISMATCHES]
        ),
        design_faults=faults,
        simulator=answers.simulator,
        verilog_simulated=answers.simulator != AMARANTH,
        clauses=len(counts),
        clauses_fired=int((counts > 0).sum()),
        clauses_toggled=int(((counts > 0) & (counts < len(pixels))).sum()),
        seconds=time.perf_counter() - started,
    )
