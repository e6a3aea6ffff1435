"""`clausewright demo`"""

from pathlib import Path

import click

from clausewright import evaluate, load_digits
from clausewright.console import Console

from ..command import Report, command
from ..options.common import PATH, device_option
from ..options.targets import simulator_option
from ..steps.exporting import export_masks, export_verilog
from ..steps.scoring import evaluation_report
from ..steps.verifying import verify_verilog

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
