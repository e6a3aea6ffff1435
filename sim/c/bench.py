"""The program that feeds the C its inputs from one file and writes its answers to another, and those files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clausewright import Composite
from clausewright.arrays import Bytes, Images, Integers
from clausewright.errors import require
from clausewright.export.c.plan import Plan
from clausewright.export.c.text import render
from clausewright.export.c.writing import sources, template_values, write_files
from clausewright.hdl.watchdog import HEARTBEAT, Watchdog
from clausewright.parallel import batches

STRICT = ("-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic")
PATIENCE = 600.0  # seconds for a compiler, or for one image
PROGRAM = "test-bench"  # no model can have this name

_BATCH = 256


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

    def write_inputs(self, inputs: Bytes, images: Images) -> None:
        """For each image, the device's input and then the bits of each host view."""
        plan = self.plan
        with (self.folder / "inputs.bin").open("wb") as file:
            for batch in batches(len(inputs), _BATCH):
                count = len(inputs[batch])
                parts = [inputs[batch].reshape(count, -1)[:, : plan.input_bytes]]
                for view in plan.sheets.host_views:
                    bits = view.planes(images[batch]).transpose(0, 2, 3, 1)
                    parts.append(np.packbits(bits, axis=3, bitorder="little").reshape(count, -1))
                file.write(np.hstack(parts).tobytes())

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
