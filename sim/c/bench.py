"""The program that feeds the C its inputs from one file and writes its answers to another, and those files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clausewright import Composite
from clausewright.arrays import Integers
from clausewright.errors import require
from clausewright.export.c.plan import Plan
from clausewright.export.c.text import render
from clausewright.export.c.writing import sources, template_values, write_files
from clausewright.hdl.feed import Feed
from clausewright.hdl.ports import PIXELS, InputStream
from clausewright.hdl.watchdog import HEARTBEAT, Watchdog

STRICT = ("-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic")
PATIENCE = 600.0  # seconds for a compiler, or for one image
PROGRAM = "test-bench"  # no model can have this name


class Answers(NamedTuple):
    class_sums: Integers
    classes: Integers
    ticks: Integers
    """Of an emulator's timer, for each image."""
    known_ticks: int
    """For the loop of known length."""


@dataclass(frozen=True)
class Bench:
    folder: Path
    values: dict[str, Any]
    watchdog: Watchdog

    @property
    def plan(self) -> Plan:
        return self.values["plan"]

    @property
    def source(self) -> str:
        return f"{self.values['name']}.c"

    def write(self, template: str, file: str, **values: Any) -> str:
        (self.folder / file).write_text(render(template, **self.values, heartbeat=HEARTBEAT.decode(), **values))
        return file

    def run(self, *command: str, **options: Any) -> list[str]:
        return self.watchdog.run(command, self.folder, PATIENCE, **options)

    def write_inputs(self, feed: Feed) -> None:
        """For each image, the device's input and then the bits of each host view, as the hardware is fed them."""
        raw = InputStream(PIXELS, self.plan.model.input_shape, None)
        fed = [InputStream(view.name, shape, view) for view, shape in self.plan.model.host_views.items()]
        with (self.folder / "inputs.bin").open("wb") as file:
            for beats in feed.beats([raw, *fed]):
                inputs, *bits = (each.reshape(len(beats[0]) // raw.beats, -1) for each in beats)
                file.write(np.hstack([inputs[:, : self.plan.input_bytes], *bits]).tobytes())

    def read_answers(self, count: int, byte_order: str) -> Answers:
        sums = f"{byte_order}i{self.plan.sum_type.size}", (self.plan.model.classes,)
        record = np.dtype([("sums", *sums), *((name, f"{byte_order}u4") for name in ("class", "ticks", "known"))])
        content = (self.folder / "answers.bin").read_bytes()
        require(
            len(content) == count * record.itemsize,
            f"the C gave {len(content) // record.itemsize:,} answers for {count:,} images; export it again",
        )
        table = np.frombuffer(content, record)
        sums_of, classes, ticks, known = (table[name].astype(np.int64) for name in record.names or ())
        return Answers(sums_of, classes, ticks, int(known[0]))


@contextmanager
def bench_for(model: Composite, name: str, timeout: float | None) -> Iterator[Bench]:
    """In a temporary folder that holds a fresh export."""
    watchdog, values = Watchdog(timeout), template_values(model, name)
    with tempfile.TemporaryDirectory(prefix="clausewright-") as folder:
        write_files(sources(values), folder)
        yield Bench(Path(folder), values, watchdog)
