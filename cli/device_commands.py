"""`clausewright fit`"""

from pathlib import Path
from typing import Any

import click

from clausewright import Composite, evaluate, load_digits
from clausewright.console import Console
from clausewright.datasets import load_inputs
from clausewright.errors import require

from .command import Report, command
from .options import (
    ONLY_FOR_C,
    PATH,
    Reading,
    baud_option,
    check_image_count,
    data_argument,
    data_options,
    default_target,
    device_option,
    folder_output_option,
    goal_options,
    max_luts_option,
    memory_options,
    mirror_option,
    model_argument,
    name_option,
    options_for,
    priors_option,
    recipe_option,
    refuse_options,
    seed_option,
    simulator_option,
    sure_accuracy_option,
    target_options,
    threads_option,
    verilog_options,
)
from .reports import (
    build_for_fpga,
    build_for_microcontroller,
    evaluation_report,
    export_c,
    export_masks,
    export_verilog,
    verify_c,
    verify_verilog,
)
from .steps.learning import resumable


@command
@data_argument
@click.option(
    "--board", required=True, help="icebreaker, upduino, ulx3s-25f, ulx3s-85f, file.py:Class, or one such as cortex-m4."
)
@folder_output_option
@click.option("--min-rate", type=float, help="The fewest images a second, with an FPGA's link included.")
@sure_accuracy_option
@goal_options
@baud_option
@data_options
@recipe_option
@click.option("--clauses", type=int, help="The most in all, even if there is room for more.")
@click.option("--images", default=100, help="How many test images to verify the design on.")
@mirror_option
@priors_option
@seed_option
@device_option
@threads_option
def fit(console: Console, data: Path, board: str, output: Path, reading: Reading, **options: Any) -> Report:
    """From labelled pictures to a verified design for a board.

    It trains, keeps the most accurate model that fits, verifies it, builds it and explains it. The same command
    resumes an interrupted run.
    """
    from . import pipeline

    with resumable(console):
        return pipeline.fit(data, board, output, quiet=console.quiet, **reading, **options)


# MERGED demo: `clausewright demo`
_DEMO_IMAGES = 50


@command
@click.option("-o", "--output", type=PATH, help="Keep the model, masks and Verilog in this folder.")
@device_option
@simulator_option
def demo(console: Console, output: Path | None, device: str, simulator: str) -> Report:
    """Train on handwritten digits, export Verilog, and verify it."""
    from clausewright.sim.simulators import Icarus, Verilator
    from clausewright.trainer import train

    if simulator == "auto" and Icarus().obstacle() and Verilator().obstacle():
        simulator = "amaranth"  # CXXRTL would first spend a minute on compiling Yosys itself
    digits = load_digits()
    assert digits.test
    saved = output / "digits.safetensors" if output else None
    training = train(digits, "demo", output=saved, device=device, quiet=console.quiet)
    scores = evaluation_report(training.model, evaluate(training.model, digits.test))
    kept = "Add -o FOLDER to keep the model, its masks and its Verilog."
    if output:
        export_masks(training.model, output / "masks")
        export_verilog(training.model, output / "verilog")
        kept = f"The model, its masks and its Verilog are in {output}."
    checked = verify_verilog(console, training.model, digits.test.images[:_DEMO_IMAGES], simulator=simulator)
    fields = {"device": training.device, "train_images_per_second": training.images_per_second}
    return Report(scores.fields | checked.fields | fields, [*scores.lines, *checked.lines, kept], checked.failed)


# MERGED export: `clausewright export`
@command
@model_argument
@click.option(
    "--to",
    "target",
    type=click.Choice(["verilog", "c", "arduino", "masks"]),
    help="What to write.  [default: verilog; c for a microcontroller]",
)
@folder_output_option
@target_options
@click.option("--data", type=PATH, help="Take the test vectors from this test split.  [default: synthetic images]")
@click.option("--images", type=int, help="How many images the test vectors hold.  [default: 20; fewer for a slow core]")
def export(console: Console, model_path: Path, target: str | None, output: Path, **options: Any) -> Report:
    """Write a model as Verilog with a bench and a data sheet, as C or an Arduino library, or as include masks."""
    target = target or default_target(options["board"])
    if target == "masks":
        options_for("masks", options, ())
        return export_masks(Composite.load(model_path), output)
    if target != "verilog":
        options = options_for("C", options, {"board", "name", *ONLY_FOR_C})
        return export_c(Composite.load(model_path), output, target, **options)
    check_image_count(options["images"])
    options, model = verilog_options(options), Composite.load(model_path)
    if "data" in options:
        from clausewright.hdl.bundle.vectors import MOST_DEFAULT_IMAGES

        count = options.get("images", MOST_DEFAULT_IMAGES)
        options["data"] = load_inputs(options["data"], model, count, console=console)
    return export_verilog(model, output, **options)


# MERGED verify: `clausewright verify`
@command
@model_argument
@data_argument
@click.option("--images", default=100, help="How many images to check, from the start of DATA's test split.")
@click.option(
    "--target", type=click.Choice(["verilog", "c"]), help="What to check.  [default: verilog; c for a microcontroller]"
)
@target_options
@click.option("--sanitize", is_flag=True, help="For C: run it under the address and undefined-behaviour sanitizers.")
@simulator_option
@click.option("--netlist", is_flag=True, help="Simulate the gates that Yosys makes, for --board or else an iCE40.")
@click.option("--design", type=PATH, help="Check the Verilog or C in this exported folder, and not a fresh export.")
@click.option("--port", help="Check a real board on this serial port, and not a simulation.")
@click.option("--baud", type=int, help="With --port: the rate that the board was built for.")
@click.option("--timeout", type=float, help="A limit in seconds on the run; with --port, on each reply.")
def verify(console: Console, model_path: Path, data: Path, images: int, target: str | None, **options: Any) -> Report:
    """Check the class sums of the hardware, or of the C, against Python's.

    It exits with a non-zero status on any difference.
    """
    check_image_count(images)
    if (target or default_target(options["board"])) == "c":
        check, options = verify_c, options_for("C", options, {"board", "design", "name", "timeout", *ONLY_FOR_C})
    else:
        check, options = verify_verilog, verilog_options(options)
    if "port" in options:
        refuse_options("makes no sense with --port, as a real board takes its place", "simulator")
    model = Composite.load(model_path)
    return check(console, model, load_inputs(data, model, images, console=console), **options)


# MERGED build: `clausewright build`
@command
@model_argument
@click.option(
    "--board",
    required=True,
    help="icebreaker, upduino, ulx3s-25f, ulx3s-85f, file.py:Class, or a microcontroller such as cortex-m4.",
)
@click.option("-o", "--output", type=PATH, help="The folder to write in.")
@click.option(
    "--core", type=click.Choice(["auto", "wired", "engine"]), default="auto", help="Auto is wired if it fits."
)
@click.option("--width", type=int, help="Pixels a clock for a wired core, or plane bits a clock for an engine.")
@click.option("--min-rate", type=float, help="The design should give this many images a second.")
@max_luts_option
@click.option("--link", type=click.Choice(["uart", "spi"]), default="uart", help="How a host talks to the board.")
@baud_option
@click.option("--clock", type=float, help="In MHz. With it, an FPGA that misses timing fails, and is not slowed.")
@click.option("--seed", default=1, help="The placer's.")
@memory_options
@name_option
@click.option("--timeout", type=float, help="A limit on the tools, in seconds.")
@click.option("--estimate", is_flag=True, help="Only print the cost model's estimate, and run no tool.")
def build(
    console: Console, model_path: Path, board: str, output: Path | None, estimate: bool, **options: Any
) -> Report:
    """Make a bitstream for an FPGA, or C for a microcontroller, and a report of what it takes."""
    from clausewright.export.c.microcontrollers import is_microcontroller

    require(estimate or output, "give either -o and a folder to build in, or --estimate")
    if estimate:
        refuse_options("has no effect with --estimate, which builds nothing", "output", "seed", "timeout", "name")
    model = Composite.load(model_path)
    if is_microcontroller(board):
        wanted = "flash", "ram", "clock", "min_rate", "name", "timeout"
        return build_for_microcontroller(model, board, output, **options_for("a microcontroller", options, wanted))
    wanted_by_fpga = options.keys() - {"flash", "ram", "name"}
    return build_for_fpga(console, model, board, output, **options_for("an FPGA", options, wanted_by_fpga))


# MERGED load: `clausewright load`
@command
@model_argument
@click.option("--port", required=True, help="The board's serial port, such as /dev/ttyUSB1 or COM4.")
@baud_option
def load(console: Console, model_path: Path, port: str, baud: int | None) -> Report:
    """Give a board's engine another model, until its power goes off."""
    from clausewright.sim.driver import BoardDriver

    model = Composite.load(model_path)
    with BoardDriver(port, baud=baud) as board:
        model_id = f"{board.load(model):08x}"
    fields = {"clauses": model.clause_count, "model_id": model_id}
    return Report(fields, [f"The board on {port} now holds {model_path} (id {model_id}), until its power goes off."])
