# amaranth: UnusedElaboratable=no
"""Images in, the hardware's answers out."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.arrays import Integers
from clausewright.atomic import PathLike
from clausewright.errors import require
from clausewright.hdl import Ports, WiredCore, read_design, write_verilog
from clausewright.hdl.design import VERILOG_FILE
from clausewright.hdl.ports import input_streams
from clausewright.hdl.watchdog import Watchdog
from clausewright.parallel import Progress, no_progress

from .amaranth_run import run_in_amaranth
from .cocotb_run import run_in_cocotb
from .host import Outcome, make_job
from .simulators import AMARANTH, choose_simulator
from .verilog_simulator import Workload


class Answers(NamedTuple):
    class_sums: Integers
    classes: Integers
    simulator: str


def simulate(
    model: Composite,
    images: ArrayLike,
    *,
    simulator: str = "auto",
    design: PathLike | None = None,
    timeout: float | None = None,
    progress: Progress = no_progress,
) -> Integers:
    """The class sums that the hardware gives: (images, classes). The options are those of `verify`."""
    return run_hardware(model, images, simulator, design, timeout, progress).class_sums


def run_hardware(
    model: Composite,
    images: ArrayLike,
    simulator: str,
    design: PathLike | None,
    timeout: float | None,
    progress: Progress,
) -> Answers:
    pixels, watchdog, inputs = model.check_images(images), Watchdog(timeout), input_streams(model)
    require(len(pixels), "there are no images, and a simulation of none would show nothing; give at least one")
    cycles = (len(pixels) + 4) * max(model.classes, *(each.beats for each in inputs))
    work = Workload.of(model, cycles)
    chosen = choose_simulator(simulator, work)
    reported = 0

    def report(done: int) -> None:
        nonlocal reported
        if done > reported:
            progress(done - reported)
            reported = done

    if chosen is None:
        require(
            design is None,
            f"Amaranth's simulator cannot run the Verilog in {design}; use Icarus (apt install iverilog) or Verilator",
        )
        core = WiredCore(model)
        ports, outcome = core.ports, run_in_amaranth(core, make_job(core.ports, pixels), watchdog, report)
    else:
        with tempfile.TemporaryDirectory(prefix="clausewright-") as name:
            folder = Path(name)
            if design is None:
                write_verilog(model, folder)
            ports = read_design(folder if design is None else design).ports
            require(
                (ports.inputs, ports.classes) == (inputs, model.classes),
                f"the design in {design} has other inputs or classes than the model; export the model again",
            )
            if design is not None:
                shutil.copyfile(Path(design, VERILOG_FILE), folder / VERILOG_FILE)
            outcome = run_in_cocotb(chosen, folder, make_job(ports, pixels), work, watchdog, report)
    sums, classes = _decode(outcome, ports, len(pixels))
    report(len(pixels))
    return Answers(sums, classes, AMARANTH if chosen is None else chosen.name)


def _decode(outcome: Outcome, ports: Ports, images: int) -> tuple[Integers, Integers]:
    """Each image's class sums and class, from results that are all there and properly framed."""
    given, due = len(outcome.beats), images * ports.classes
    require(outcome.fault is None, f"the design {outcome.fault}, after {given:,} of {due:,} class sums")
    require(given >= due, f"the design deadlocked or lost results: it gave {given:,} of {due:,} class sums")
    require(given == due, f"the design gave more than the {due:,} class sums that were due")
    beats = np.array(outcome.beats, object).reshape(images, ports.classes)
    sums, best, last = ((beats >> field.offset & (1 << field.width) - 1) for _, field in ports.result)
    require(
        (last == (np.arange(ports.classes) == ports.classes - 1)).all(),
        "the design did not mark the last class sum of each image, and only that, as last",
    )
    sign = 1 << ports.sum_bits - 1
    return ((sums ^ sign) - sign).astype(np.int64), best[:, -1].astype(np.int64)
