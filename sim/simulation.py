# amaranth: UnusedElaboratable=no
"""Images in, the hardware's answers out."""

import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.arrays import Integers
from clausewright.errors import require
from clausewright.hdl import Ports
from clausewright.hdl.choice import Target
from clausewright.hdl.cost import UP5K
from clausewright.hdl.design import Design, Names, read_design
from clausewright.hdl.ports import input_streams
from clausewright.hdl.shapes import packet_for
from clausewright.hdl.stimulus import Stimulus
from clausewright.hdl.writing import write_core
from clausewright.parallel import Progress, no_progress
from clausewright.process import Watchdog

from .bench import BenchJob, BenchResult, StimulusPlayer
from .driver import run_on_board
from .netlist import NETLIST_FILE, write_netlist
from .options import Options
from .results import decode_results
from .simulators import AMARANTH, Heartbeat, Workload, choose_simulator, run_in_amaranth, run_in_verilog

BOARD = "board"
"""Stands for the simulator's name when a real board gave the answers."""

_EXTRA_IMAGES = 8  # the time of the bench's rehearsal, stalls and last wait


class Answers(NamedTuple):
    class_sums: Integers
    classes: Integers
    simulator: str
    target: Target | None = None
    netlist: str | None = None
    cycles_per_image: int | None = None
    latency: int | None = None
    predicted_cycles_per_image: int | None = None


class _Run(NamedTuple):
    outcome: BenchResult
    ports: Ports
    target: Target
    simulator: str
    netlist: str | None = None


def simulate(model: Composite, images: ArrayLike, *, progress: Progress = no_progress, **options: Any) -> Integers:
    """The class sums that the hardware gives: (images, classes). The options are those of `verify`."""
    return run_hardware(model, Stimulus(model, images), Options(**options), progress).class_sums


def run_hardware(model: Composite, feed: Stimulus, options: Options, progress: Progress) -> Answers:
    watchdog, reported = Watchdog(options.timeout), 0
    require(len(feed), "there are no images, and a simulation of none would show nothing; give at least one")
    if options.port is not None:
        answers = run_on_board(
            model, feed.given, options.port, baud=options.baud, timeout=options.timeout, progress=progress
        )
        return Answers(*answers, BOARD)

    def report(done: int) -> None:
        nonlocal reported
        if done > reported:
            progress(done - reported)
            reported = done

    # Which Verilog simulator is quicker shows only later, but that there is none should show at once.
    runner = _run_verilog if choose_simulator(options.simulator, Workload(0, 0)) else _run_amaranth
    outcome, ports, target, simulator, netlist = runner(model, feed, options, watchdog, report)
    sums, classes = decode_results(outcome, ports, len(feed))
    report(len(feed))
    timing = (outcome.cycles_per_image, outcome.latency, ports.cycles_per_image)
    return Answers(sums, classes, simulator, target, netlist, *timing)


def _run_amaranth(model: Composite, feed: Stimulus, options: Options, watchdog: Watchdog, report: Heartbeat) -> _Run:
    verilog = "a netlist" if options.netlist else f"the Verilog in {options.design}"
    require(
        options.design is None and not options.netlist,
        f"Amaranth's simulator cannot run {verilog}; install a C++ compiler (apt install g++), Icarus or Verilator",
    )
    require(options.name is None, "Amaranth's simulator runs no Verilog, so a name has no effect; leave it out")
    target = options.target(model)
    packet, core = packet_for(model, target.shape), target.core(model)
    outcome = run_in_amaranth(
        core, StimulusPlayer(core.ports, feed, packet), BenchJob(core.ports, len(feed)), watchdog, report
    )
    return _Run(outcome, core.ports, target, AMARANTH)


def _run_verilog(model: Composite, feed: Stimulus, options: Options, watchdog: Watchdog, report: Heartbeat) -> _Run:
    with tempfile.TemporaryDirectory(prefix="clausewright-") as name:
        folder = Path(name)
        if options.design is None:
            design = write_core(model, options.target(model), folder, Names(options.name), portable=not options.netlist)
        else:
            design = _copy_design(model, Path(options.design), options.name, folder)
        ports, names = design.ports, design.names
        source, netlist = names.core_file, None
        packet = (folder / names.packet_file).read_bytes() if ports.loads_model else None
        require(packet != b"", f"{names.packet_file} in {options.design} is empty; export the model again")
        tapes = StimulusPlayer(ports, feed, packet, folder)
        if options.netlist:
            chip = design.chip or UP5K
            write_netlist(source, chip, folder, watchdog, names.core)
            source, netlist = NETLIST_FILE, chip.name
        cycles = (len(feed) + _EXTRA_IMAGES) * ports.cycles_per_image + 3 * len(packet or b"")
        work = Workload.of(folder / source, cycles)
        simulator = choose_simulator(options.simulator, work)
        assert simulator
        outcome = run_in_verilog(
            simulator, folder, source, names.core, tapes, BenchJob(ports, len(feed)), work, watchdog, report
        )
    return _Run(outcome, ports, design.target, simulator.name, netlist)


def _copy_design(model: Composite, exported: Path, name: str | None, folder: Path) -> Design:
    design = read_design(exported, name)
    inputs, names = design.ports.inputs, design.names
    require(
        inputs and (inputs, design.ports.classes) == (input_streams(model, inputs[0].width), model.classes),
        f"the design in {exported} has other inputs or classes than the model; export the model again",
    )
    for file in (names.core_file, names.packet_file) if design.ports.loads_model else (names.core_file,):
        shutil.copyfile(exported / file, folder / file)
    return design
