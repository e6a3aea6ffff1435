"""Commands that take a model to hardware or to C."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from clausewright import Composite, evaluate, load_digits
from clausewright.arrays import Images
from clausewright.console import Console
from clausewright.datasets import load_inputs
from clausewright.errors import require
from clausewright.views import HostView

from .boards import max_luts_option, memory_options, name_option, options_for
from .command import PATH, Report, command, data_argument, device_option, model_argument
from .reports import evaluation_report

_DEMO_IMAGES = 50
_MOST_VECTORS = 20  # that an export takes by default
_ONLY_FOR_C = {"flash", "ram", "name", "sanitize"}

_simulator_option = click.option(
    "--simulator",
    type=click.Choice(["auto", "verilator", "cxxrtl", "icarus", "amaranth"]),
    default="auto",
    help="Amaranth's needs no installing, but does not run the Verilog itself.",
)


def _target_options(function: Callable[..., Report]) -> Callable[..., Report]:
    options = (
        click.option(
            "--core",
            type=click.Choice(["auto", "wired", "engine"]),
            help="The model as gates, or in an engine's memory.  [default: wired; with --board, auto]",
        ),
        click.option("--width", type=int, help="Pixels a clock for the wired core; plane bits a clock for the engine."),
        click.option("--board", help="Take the core that `build` makes for this FPGA, or fit this microcontroller."),
        click.option("--link", type=click.Choice(["uart", "spi"]), help="With --board: as for `build`."),
        click.option("--min-rate", type=float, help="With an FPGA's --board: as for `build`."),
        max_luts_option,
        memory_options,
        name_option,
    )
    for option in reversed(options):
        function = option(function)
    return function


def _export_masks(model: Composite, folder: Path) -> Report:
    from clausewright.export import write_masks

    return _exported(model, folder, write_masks(model, folder), {"host_views": []}, [])


def _export_verilog(model: Composite, folder: Path, **options: Any) -> Report:
    from clausewright.hdl import host_views, read_design, write_verilog
    from clausewright.hdl.bundle import absent_views

    files, fed = write_verilog(model, folder, **options), [view.name for view in host_views(model)]
    design = read_design(folder)
    core, width, cycles = design.target.kind, design.shape.width, design.ports.cycles_per_image
    lines = [f"It is the {core} core, of width {width}, and takes {cycles:,} clocks an image."]
    if fed:
        lines.append(f"The core does not compute these views; a host must feed it their bits: {', '.join(fed)}.")
    if absent := absent_views(model):
        lines.append(f"There is no bench, because its vectors need views that are not installed: {', '.join(absent)}.")
    fields = {"host_views": fed, "core": core, "width": width, "cycles_per_image": cycles}
    return _exported(model, folder, files, fields, lines)


def _export_c(
    model: Composite,
    folder: Path,
    target: str,
    board: str | None = None,
    flash: str | None = None,
    ram: str | None = None,
    **naming: Any,
) -> Report:
    from clausewright.export.c import write_arduino, write_c
    from clausewright.export.c.microcontrollers import find_microcontroller

    fed = [view.name for view in dict.fromkeys(each.view for each in model.specialists) if isinstance(view, HostView)]
    fields: dict[str, Any] = {"host_views": fed}
    lines = [f"The C does not compute these views; its caller must feed it their bits: {', '.join(fed)}."] * bool(fed)
    if board is None:
        require(flash is None and ram is None, "--flash and --ram are a microcontroller's; name it with --board")
    else:
        from clausewright.sim.c import measure_c

        measured = measure_c(model, find_microcontroller(board, flash, ram), **naming)
        fields, lines = fields | asdict(measured), lines + measured.lines()
    return _exported(
        model, folder, (write_c if target == "c" else write_arduino)(model, folder, **naming), fields, lines
    )


def _default_target(board: str | None) -> str:
    from clausewright.export.c.microcontrollers import is_microcontroller

    return "c" if is_microcontroller(board) else "verilog"


def _verilog_options(options: dict[str, Any]) -> dict[str, Any]:
    board = options["board"]
    require(
        _default_target(board) == "verilog", f"{board} is a microcontroller, which runs C and not Verilog; choose c"
    )
    return options_for("Verilog", options, options.keys() - _ONLY_FOR_C)


def _exported(model: Composite, folder: Path, files: list[Path], fields: dict[str, Any], lines: list[str]) -> Report:
    wrote = f"Wrote {', '.join(file.name for file in files)} in {folder}."
    return Report({"files": files, "clauses": model.clause_count} | fields, [wrote, *lines])


def verify_verilog(console: Console, model: Composite, images: Images, **options: Any) -> Report:
    from clausewright import sim

    port = options.get("port")
    with console.bar("Simulating" if port is None else "Classifying", len(images)) as progress:
        result = sim.verify(model, images, target="verilog", progress=progress, **options)
    place = (
        f"in {result.simulator.capitalize().replace('Cxxrtl', 'CXXRTL')}" if port is None else f"on the board at {port}"
    )
    lines = [*result.design_faults, *map(str, result.first_mismatches)]
    lines.append(
        f"{'Passed' if result.passed else 'FAILED'}: {result.mismatches:,} mismatches over {result.images:,} images "
        f"{place}; {result.clauses_fired:,} of {result.clauses:,} clauses fired."
    )
    if result.cycles_per_image is not None:
        gates = f", as a netlist for the {result.netlist}," if result.netlist else ","
        predicted = result.predicted_cycles_per_image
        lines.append(
            f"The {result.core} core, of width {result.width}{gates} took {result.cycles_per_image:,} clocks an image "
            f"at full rate, {'as' if predicted == result.cycles_per_image else f'and NOT the {predicted:,}'} predicted."
        )
    if port is None and not result.verilog_simulated:
        lines.append(
            "The Verilog itself was not simulated, only the Amaranth design; for that, install Icarus or Verilator."
        )
    return Report(asdict(result), lines, failed=not result.passed)


def verify_c(console: Console, model: Composite, images: Images, **options: Any) -> Report:
    from clausewright import sim

    with console.bar("Running the C", len(images)) as progress:
        result = sim.verify(model, images, target="c", progress=progress, **options)
    return Report(asdict(result), result.lines(), failed=not result.passed)


def _check_image_count(images: int | None) -> None:
    require(images is None or images >= 1, f"--images is {images}, and no images would prove nothing; use 1 or more")


@command
@click.option("-o", "--output", type=PATH, help="Keep the model, masks and Verilog in this folder.")
@device_option
@_simulator_option
def demo(console: Console, output: Path | None, device: str, simulator: str) -> Report:
    """Train on handwritten digits, export Verilog, and verify it."""
    from clausewright.trainer import train

    digits = load_digits()
    assert digits.test
    saved = output / "digits.safetensors" if output else None
    training = train(digits, "demo", output=saved, device=device, quiet=console.quiet)
    scores = evaluation_report(evaluate(training.model, digits.test), "test digits")
    kept = "Add -o FOLDER to keep the model, its masks and its Verilog."
    if output:
        _export_masks(training.model, output / "masks")
        _export_verilog(training.model, output / "verilog")
        kept = f"The model, its masks and its Verilog are in {output}."
    checked = verify_verilog(console, training.model, digits.test.images[:_DEMO_IMAGES], simulator=simulator)
    fields = {"device": training.device, "train_images_per_second": training.images_per_second}
    return Report(scores.fields | checked.fields | fields, [*scores.lines, *checked.lines, kept], checked.failed)


@command
@model_argument
@click.option(
    "--to",
    "target",
    type=click.Choice(["verilog", "c", "arduino", "masks"]),
    help="What to write.  [default: verilog; c for a microcontroller]",
)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write in.")
@_target_options
@click.option("--data", type=PATH, help="Take the test vectors from this test split.  [default: synthetic images]")
@click.option("--images", type=int, help="How many images the test vectors hold.  [default: 20; fewer for a slow core]")
def export(console: Console, model_path: Path, target: str | None, output: Path, **options: Any) -> Report:
    """Write a model as Verilog with a bench and a data sheet, as C or an Arduino library, or as include masks."""
    target = target or _default_target(options["board"])
    if target == "masks":
        options_for("masks", options, ())
        return _export_masks(Composite.load(model_path), output)
    if target != "verilog":
        options = options_for("C", options, {"board", *_ONLY_FOR_C})
        return _export_c(Composite.load(model_path), output, target, **options)
    _check_image_count(options["images"])
    options, model = _verilog_options(options), Composite.load(model_path)
    if "data" in options:
        options["data"] = load_inputs(options["data"], model, options.get("images", _MOST_VECTORS), console=console)
    return _export_verilog(model, output, **options)


@command
@model_argument
@data_argument
@click.option("--images", default=100, help="How many images to check, from the start of DATA's test split.")
@click.option(
    "--target", type=click.Choice(["verilog", "c"]), help="What to check.  [default: verilog; c for a microcontroller]"
)
@_target_options
@click.option("--sanitize", is_flag=True, help="For C: run it under the address and undefined-behaviour sanitizers.")
@_simulator_option
@click.option("--netlist", is_flag=True, help="Simulate the gates that Yosys makes, for --board or else an iCE40.")
@click.option("--design", type=PATH, help="Check the Verilog or C in this exported folder, and not a fresh export.")
@click.option("--port", help="Check a real board on this serial port, and not a simulation.")
@click.option("--baud", type=int, help="With --port: the rate that the board was built for.")
@click.option("--timeout", type=float, help="A limit in seconds on the run; with --port, on each reply.")
def verify(console: Console, model_path: Path, data: Path, images: int, target: str | None, **options: Any) -> Report:
    """Check the class sums of the hardware, or of the C, against Python's.

    It exits with a non-zero status on any difference.
    """
    _check_image_count(images)
    if (target or _default_target(options["board"])) == "c":
        check, options = verify_c, options_for("C", options, {"board", "design", "timeout", *_ONLY_FOR_C})
    else:
        check, options = verify_verilog, _verilog_options(options)
    model = Composite.load(model_path)
    return check(console, model, load_inputs(data, model, images, console=console), **options)
