"""Holds the hardware's answers against the model's."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.arrays import Integers
from clausewright.hdl.design import design_faults
from clausewright.hdl.stimulus import Stimulus, coverage
from clausewright.parallel import Progress, no_progress

from .options import Options
from .simulation import BOARD, run_hardware
from .simulators import AMARANTH

_SHOWN_MISMATCHES = 5


@dataclass(frozen=True)
class Mismatch:
    """An image on which the hardware and the model differ."""

    image: int
    """Below 0 for the inputs with a NaN that `verify` adds."""
    model_sums: tuple[int, ...]
    hardware_sums: tuple[int, ...]
    model_class: int
    hardware_class: int

    def __str__(self) -> str:
        which = "an input with a NaN" if self.image < 0 else f"image {self.image}"
        for index, (model, hardware) in enumerate(zip(self.model_sums, self.hardware_sums, strict=True)):
            if model != hardware:
                return f"{which}: class {index} sums to {hardware} in hardware, {model} in the model"
        ours, theirs = (
            "unsure" if answer == len(self.model_sums) else f"class {answer}"
            for answer in (self.model_class, self.hardware_class)
        )
        return f"{which}: {theirs} in hardware, {ours.removeprefix('class ')} in the model"


@dataclass(frozen=True)
class Comparison:
    """What is reported of the Verilog and of the C alike."""

    passed: bool
    """There is no mismatch and no design fault."""
    images: int
    nan_inputs: int
    """Tried before the images, if the model takes floats. The answer to each must be "unsure"."""
    mismatches: int
    """Inputs with a wrong class sum or answer."""
    first_mismatches: tuple[Mismatch, ...]
    design_faults: tuple[str, ...]
    """Why the files of `design` are not the model's export. These do not depend on the images."""
    clauses: int
    clauses_fired: int
    """Those that fired on at least one image. A fault in any other could go unseen."""
    seconds: float

    def verdict(self, place: str) -> str:
        more = f"and {self.nan_inputs} inputs with a NaN " if self.nan_inputs else ""
        return (
            f"{'Passed' if self.passed else 'FAILED'}: {self.mismatches:,} mismatches over {self.images:,} images "
            f"{more}{place}; {self.clauses_fired:,} of {self.clauses:,} clauses fired."
        )


@dataclass(frozen=True)
class Verification(Comparison):
    simulator: str
    """Its name, or "board" with `port`. A board has None for the fields from `core` to `latency`."""
    verilog_simulated: bool
    """False for Amaranth's simulator, which runs the design that the Verilog would be written from."""
    core: str | None
    width: int | None
    netlist: str | None
    """The chip whose gates were simulated, if any were."""
    cycles_per_image: int | None
    """Measured in the simulation, at full rate."""
    predicted_cycles_per_image: int | None
    latency: int | None
    """Measured too: the clocks from an image's first beat to its last result."""
    clauses_toggled: int
    """The clauses that fired on one image and not on another."""


def find_mismatches(feed: Stimulus, class_sums: Integers, classes: Integers) -> tuple[int, tuple[Mismatch, ...]]:
    """On how many inputs a device's sums or answer are not the model's, and the first few of those."""
    sums, answers = feed.expected()
    wrong = np.flatnonzero((class_sums != sums).any(1) | (classes != answers)).tolist()
    return len(wrong), tuple(
        Mismatch(
            k - feed.nan_inputs,
            tuple(sums[k].tolist()),
            tuple(class_sums[k].tolist()),
            int(answers[k]),
            int(classes[k]),
        )
        for k in wrong[:_SHOWN_MISMATCHES]
    )


def without_probes(progress: Progress, feed: Stimulus) -> Progress:
    """The caller's total is its own images."""
    owed = feed.nan_inputs

    def report(count: int) -> None:
        nonlocal owed
        if count > owed:
            progress(count - owed)
        owed = max(0, owed - count)

    return report


def verify(model: Composite, images: ArrayLike, *, progress: Progress = no_progress, **options: Any) -> Verification:
    """Runs a core on `images`, and compares every class sum and answer with the model's.

    A model with a capture takes its raw input too, and for plain images it makes that up.
    The `options` are the fields of `Options`. A run that does not yield one answer for each image raises
    `ClausewrightError`.
    """
    started, chosen = time.perf_counter(), Options(**options)
    feed = Stimulus(model, images, try_nan=True)
    faults = () if chosen.design is None else design_faults(model, chosen.design, chosen.name)
    answers = run_hardware(model, feed, chosen, without_probes(progress, feed))
    mismatches, first_mismatches = find_mismatches(feed, answers.class_sums, answers.classes)
    covered, target = coverage(model, feed.images), answers.target
    return Verification(
        passed=not mismatches and not faults,
        images=len(feed) - feed.nan_inputs,
        nan_inputs=feed.nan_inputs,
        mismatches=mismatches,
        first_mismatches=first_mismatches,
        design_faults=faults,
        simulator=answers.simulator,
        verilog_simulated=answers.simulator not in (AMARANTH, BOARD),
        core=None if target is None else target.shape.kind,
        width=None if target is None else target.shape.width,
        netlist=answers.netlist,
        cycles_per_image=answers.cycles_per_image,
        predicted_cycles_per_image=answers.predicted_cycles_per_image,
        latency=answers.latency,
        clauses=covered.clauses,
        clauses_fired=covered.fired,
        clauses_toggled=covered.toggled,
        seconds=time.perf_counter() - started,
    )
