"""Checks the Verilog or the C against the model."""

import os
from dataclasses import asdict
from typing import Any

from clausewright import Composite
from clausewright.arrays import Images
from clausewright.console import Console

from ..command import Report


def verify_verilog(console: Console, model: Composite, images: Images, **options: Any) -> Report:
    from clausewright import sim

    port = options.get("port")
    with console.bar("Simulating" if port is None else "Classifying", len(images)) as progress:
        result = sim.verify(model, images, target="verilog", progress=progress, **options)
    place = (
        f"in {result.simulator.capitalize().replace('Cxxrtl', 'CXXRTL')}" if port is None else f"on the board at {port}"
    )
    lines = [*result.design_faults, *map(str, result.first_mismatches), result.verdict(place)]
    if result.cycles_per_image is not None:
        gates = f", as a netlist for the {result.netlist}," if result.netlist else ","
        predicted = result.predicted_cycles_per_image
        lines.append(
            f"The {result.core} core, of width {result.width}{gates} took {result.cycles_per_image:,} clocks an image "
            f"at full rate, {'as' if predicted == result.cycles_per_image else f'and NOT the {predicted:,}'} predicted."
        )
    if port is None and not result.verilog_simulated:
        remedy = "run it in WSL" if os.name == "nt" else "use --simulator cxxrtl, which needs a C++ compiler"
        lines.append(f"The Verilog itself was not simulated, only the Amaranth design; for that, {remedy}.")
    return Report(asdict(result), lines, failed=not result.passed)


def verify_c(console: Console, model: Composite, images: Images, **options: Any) -> Report:
    from clausewright import sim

    with console.bar("Running the C", len(images)) as progress:
        result = sim.verify(model, images, target="c", progress=progress, **options)
    return Report(asdict(result), result.lines(), failed=not result.passed)
