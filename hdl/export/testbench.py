"""An export's self-checking test bench, and its vectors for `$readmemh`.

The bench is a Verilog template, because Amaranth can neither read files nor make a clock.
"""

from pathlib import Path

import jinja2
import numpy as np

from clausewright import Composite
from clausewright.arrays import Images, Integers, Shape
from clausewright.stimulus import Stimulus, firings

from ..ports import MODEL, RESULTS, Beats, Ports, input_beats
from .axi import STATUS_BITS, interface, result_word_bits, tdata_bits
from .design import Names

_SLACK = 4096  # clocks for the bench's own stalls, and for an engine to check its model
_FEWEST_IMAGES, MOST_DEFAULT_IMAGES = 2, 20
_CLOCKS = 200_000  # some tens of seconds in Icarus
_CANDIDATES = 512
_CANDIDATE_PIXELS = 1 << 20  # fewer candidates, where they are large


def bench_command(names: Names) -> str:
    return f"iverilog -o tb.vvp {names.bench_file} {names.axi_file} {names.core_file} && vvp tb.vvp"


def bench_verilog(ports: Ports, images: int, packet_bytes: int, names: Names) -> str:
    frames = {each.name: (images, each.beats) for each in ports.inputs}
    if ports.loads_model:
        frames[MODEL] = (1, packet_bytes)
    text = (Path(__file__).with_name("templates") / "testbench.v.j2").read_text("ascii")
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        command=bench_command(names),
        names=names,
        images=images,
        classes=ports.classes,
        patience=ports.latency + ports.cycles_per_image + _SLACK,
        frames=frames,
        bits=tdata_bits(ports),
        results=RESULTS,
        interface=interface,
        unconnected=STATUS_BITS if ports.loads_model else (),
    )


def default_image_count(ports: Ports) -> int:
    return min(MOST_DEFAULT_IMAGES, max(_FEWEST_IMAGES, _CLOCKS // ports.cycles_per_image))


def write_vectors(
    model: Composite, ports: Ports, stimulus: Stimulus, packet: bytes, folder: Path, names: Names
) -> None:
    """Writes a file for each stream, in which each line is the tdata of one beat."""

    def append(name: str, beats: Beats) -> None:
        with (folder / names.vector_file(name)).open("ab") as file:
            file.write(beats[:, ::-1].tobytes().hex("\n", beats.shape[1]).encode() + b"\n")

    for batch in input_beats(stimulus, ports.inputs):
        for stream, beats in zip(ports.inputs, batch, strict=True):
            append(stream.name, beats)
    append(RESULTS, _result_beats(ports, stimulus))
    if ports.loads_model:
        append(MODEL, np.frombuffer(packet, np.uint8)[:, None])


def _result_beats(ports: Ports, stimulus: Stimulus) -> Beats:
    sums, answers = stimulus.expected()
    best_so_far = np.column_stack([*(sums[:, :count].argmax(1) for count in range(1, ports.classes)), answers])
    words = np.column_stack([sums.ravel(), best_so_far.ravel()])
    return words.astype(f"<i{result_word_bits(ports) // 8}").view(np.uint8)


def synthetic_images(model: Composite, count: int) -> Images:
    """Seeded images that turn many of the model's clauses on and off. Integer arithmetic makes them the same anywhere.

    From many candidates, it takes each time the one that shows most clauses in a state not yet seen.
    """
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
