"""Test vectors for `$readmemh`: each line is the tdata of one beat."""

from pathlib import Path

import numpy as np

from clausewright import Composite
from clausewright.stimulus import Stimulus

from ..design import Names
from ..ports import MODEL, RESULTS, Beats, Ports, input_beats
from .axi import result_word_bits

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
