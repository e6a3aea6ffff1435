"""Fills in `bench.v`, which is Verilog because Amaranth can neither read files nor make a clock."""

import re
from importlib import resources
from pathlib import Path

import numpy as np

from clausewright import Composite
from clausewright.arrays import Images, Integers, Shape
from clausewright.stimulus import Stimulus, firings

from ..ports import MODEL, RESULTS, Beats, Ports, input_beats
from .axi import STATUS_BITS, interface, result_word_bits, tdata_bits
from .design import Names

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
    template = resources.files(__package__).joinpath("templates/testbench.v.j2").read_text("ascii")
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


# MERGED vectors: Test vectors for `$readmemh`: each line is the tdata of one beat.
_FEWEST_IMAGES, MOST_DEFAULT_IMAGES = 2, 20
_CLOCKS = 200_000  # some tens of seconds in Icarus


def default_image_count(ports: Ports) -> int:
    return min(MOST_DEFAULT_IMAGES, max(_FEWEST_IMAGES, _CLOCKS // ports.cycles_per_image))


def write_vectors(model: Composite, ports: Ports, feed: Stimulus, packet: bytes, folder: Path, names: Names) -> None:
    def append(name: str, beats: Beats) -> None:
        with (folder / names.vector_file(name)).open("ab") as file:
            file.write(beats[:, ::-1].tobytes().hex("\n", beats.shape[1]).encode() + b"\n")

    for batch in input_beats(feed, ports.inputs):
        for stream, beats in zip(ports.inputs, batch, strict=True):
            append(stream.name, beats)
    append(RESULTS, _result_beats(ports, feed))
    if ports.loads_model:
        append(MODEL, np.frombuffer(packet, np.uint8)[:, None])


def _result_beats(ports: Ports, feed: Stimulus) -> Beats:
    sums, answers = feed.expected()
    best_so_far = np.column_stack([*(sums[:, :count].argmax(1) for count in range(1, ports.classes)), answers])
    words = np.column_stack([sums.ravel(), best_so_far.ravel()])
    return words.astype(f"<i{result_word_bits(ports) // 8}").view(np.uint8)


# MERGED synthetic: Seeded images that turn many of a model's clauses on and off. Integer arithmetic makes them the same anywhere.
_CANDIDATES = 512
_CANDIDATE_PIXELS = 1 << 20  # fewer candidates, where they are large


def synthetic_images(model: Composite, count: int) -> Images:
    """From many candidates, each in turn the one that shows most clauses in a state not yet seen."""
    rng, shape = np.random.default_rng(0), model.image_shape
    tried = max(count, min(_CANDIDATES, _CANDIDATE_PIXELS // (shape[0] * shape[1])))
    candidates = np.stack([_texture(rng, shape) for _ in range(tried)])
    if readings := model.preparation.readings:  # a byte counts levels, and a feature has few
        rows, counts = candidates.reshape(tried, -1), [len(levels) + 1 for levels in readings.levels]
        rows[:] = rng.integers(np.pad(counts, (0, rows.shape[1] - len(counts)), constant_values=1), size=rows.shape)
    fired = np.hstack(list(firings(model, candidates)))
    unseen, chosen = np.vstack([fired, ~fired]), list[int]()
    while len(chosen) < count and len(unseen):
        gains = unseen.sum(0)
        if not gains.any():
            break
        chosen.append(int(gains.argmax()))
        unseen = unseen[~unseen[:, chosen[-1]]]
    return candidates[[*chosen, *np.setdiff1d(np.arange(tried), chosen)][:count]]


def _texture(rng: np.random.Generator, shape: Shape) -> Images:
    """Blobs of some size, brightness, contrast and colour. At the highest contrasts they are like strokes of ink."""
    grain = 1 + int(rng.integers(1 + max(shape[:2]) // 4))
    field = _blobs(rng, (*shape[:2], 1), grain) + _blobs(rng, shape, grain) * rng.integers(3) // 2
    field += _blobs(rng, shape, 1) * rng.integers(3) // 16
    field -= np.sort(field, axis=None)[rng.integers(field.size // 8, field.size - field.size // 8)]
    tint = rng.integers(-64, 65, shape[2]) * rng.integers(2)
    return np.clip(rng.integers(32, 224) + tint + (field << rng.integers(7)) // 4, 0, 255).astype(np.uint8)


def _blobs(rng: np.random.Generator, shape: Shape, grain: int) -> Integers:
    """Noise at every `grain`-th pixel, and straight lines between."""
    field = rng.integers(-128, 128, (shape[0] // grain + 3, shape[1] // grain + 3, shape[2]))
    for size in shape[:2]:
        knot, past = np.divmod(np.arange(size) + rng.integers(grain), grain)
        share = past[:, None, None]
        field = ((field[knot] * (grain - share) + field[knot + 1] * share) // grain).swapaxes(0, 1)
    return field
