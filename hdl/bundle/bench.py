"""Fills in `bench.v`, which is Verilog because Amaranth can neither read files nor make a clock."""

import re
from importlib import resources

from ..design import Names
from ..ports import MODEL, RESULTS, Ports
from .axi import STATUS_BITS, interface, tdata_bits

_SIGNALS = ("tdata", "tlast", "tvalid", "tready")
_SLACK = 4096  # clocks for the bench's own stalls, and for an engine to check its model


def bench_command(names: Names) -> str:
    return f"iverilog -o tb.vvp {names.bench_file} {names.axi_file} {names.core_file} && vvp tb.vvp"


def bench_verilog(ports: Ports, images: int, packet_bytes: int, names: Names) -> str:
    bits = tdata_bits(ports)
    frames = {each.name: (images, each.beats) for each in ports.inputs}
    if ports.loads_model:
        frames[MODEL] = (1, packet_bytes)
    rows = [["aclk", "aresetn", "frame_error"], *([f"{interface(name)}_{each}" for each in _SIGNALS] for name in bits)]
    connections = [", ".join(f".{signal}({signal})" for signal in row) for row in rows]
    if ports.loads_model:
        connections.append(", ".join(f".{name}()" for name in STATUS_BITS))
    fields = {
        "command": bench_command(names),
        "bench": names.bench,
        "top": names.axi,
        "images": images,
        "classes": ports.classes,
        "result_bits": bits[RESULTS],
        "patience": ports.latency + ports.cycles_per_image + _SLACK,
        "sources": "\n".join(
            _source(names, index, name, bits[name], *frames[name]) for index, name in enumerate(frames)
        ),
        "moving": " || ".join(f"{interface(name)}_tvalid && {interface(name)}_tready" for name in bits),
        "connections": ",\n".join(f"    {row}" for row in connections),
        "results_file": names.vector_file(RESULTS),
    }
    template = resources.files(__package__).joinpath("bench.v").read_text("ascii")
    return re.sub(r"\{\{(\w+)\}\}", lambda found: str(fields[found[1]]), template)


def _source(names: Names, index: int, name: str, bits: int, frames: int, beats: int) -> str:
    tdata, *flags = signals = [f"{interface(name)}_{signal}" for signal in _SIGNALS]
    return (
        f"  wire [{bits - 1}:0] {tdata};\n"
        f"  wire {', '.join(flags)};\n"
        f'  {names.bench}_source #("{names.vector_file(name)}", {bits}, {frames * beats}, {beats}) '
        f"{name}_source(\n"
        f"    aclk, aresetn, noise[{(5 + 7 * index) % 32}] && noise[{(18 + 7 * index) % 32}], {', '.join(signals)}\n"
        "  );\n"
    )
