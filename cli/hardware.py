"""Commands that take a model to hardware."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from clausewright import Composite, evaluate, load_digits, load_split
from clausewright.arrays import Images
from clausewright.console import Console
from clausewright.errors import require

from .command import PATH, Report, command, data_argument, device_option, model_argument
from .reports import evaluation_report

_DEMO_IMAGES = 50

_simulator_option = click.option(
    "--simulator",
    type=click.Choice(["auto", "verilator", "icarus", "amaranth"]),
    default="auto",
    help="Amaranth's needs no installing, but does not run the Verilog itself.",
)


def _export(model: Composite, target: str, folder: Path) -> Report:
    if target == "masks":
        from clausewright.export import write_masks

        files, fed = write_masks(model, folder), []
    else:
        from clausewright.hdl import host_views, write_verilog

        files, fed = write_verilog(model, folder), [view.name for view in host_views(model)]
    lines = [f"Wrote {', '.join(file.name for file in files)} in {folder}."]
    if fed:
        lines.append(f"The core does not compute these views; a host must feed it their bits: {', '.join(fed)}.")
    return Report({"files": files, "clauses": model.clause_count, "host_views": fed}, lines)


def _verify(console: Console, model: Composite, images: Images, **options: Any) -> Report:
    from clausewright import sim

    with console.bar("Simulating", len(images)) as progress:
        result = sim.verify(model, images, progress=progress, **options)
    lines = [*result.design_faults, *map(str, result.first_mismatches)]
    lines.append(
        f"{'Passed' if result.passed else 'FAILED'}: {result.mismatches:,} mismatches over {result.images:,} images "
        f"in {result.simulator.capitalize()}; {result.clauses_fired:,} of {result.clauses:,} clauses fired."
    )
    if not result.verilog_simulated:
        lines.append(
            "The Verilog itself was not simulated, only the Amaranth design; for that, install Icarus or Verilator."
        )
    return Report(asdict(result), lines, failed=not result.passed)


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
        for target in ("masks", "verilog"):
            _export(training.model, target, output / target)
        kept = f"The model, its masks and its Verilog are in {output}."
    checked = _verify(console, training.model, digits.test.images[:_DEMO_IMAGES], simulator=simulator)
    fields = {"device": training.device, "train_images_per_second": training.images_per_second}
    return Report(scores.fields | checked.fields | fields, [*scores.lines, *checked.lines, kept], checked.failed)


@command
@model_argument
@click.option("--to", "target", type=click.Choice(["verilog", "masks"]), default="verilog", help="What to write.")
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write in.")
def export(console: Console, model_path: Path, target: str, output: Path) -> Report:
    """Write a model as Verilog, or as include masks and weights."""
    return _export(Composite.load(model_path), target, output)


@command
@model_argument
@data_argument
@click.option("--images", default=100, help="How many images to simulate, from the start of DATA's test split.")
@_simulator_option
@click.option("--design", type=PATH, help="Check the Verilog in this exported folder, and not a fresh export.")
@click.option("--timeout", type=float, help="A limit in seconds. A simulator that stalls is stopped without one.")
def verify(console: Console, model_path: Path, data: Path, images: int, **options: Any) -> Report:
    """Check the hardware's class sums against Python's.

    It exits with a non-zero status on any difference.
    """
    require(images >= 1, f"--images is {images}, and no images would prove nothing; use 1 or more")
    return _verify(console, Composite.load(model_path), load_split(data).images[:images], **options)
