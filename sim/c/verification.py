"""Holds the C's answers against the model's."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.arrays import Integers
from clausewright.atomic import PathLike
from clausewright.errors import naming, require
from clausewright.export.c import DEFAULT_NAME
from clausewright.export.c.microcontrollers import Processor, find_microcontroller
from clausewright.export.c.plan import CPlan
from clausewright.export.c.source import render, sources, template_values, write_files
from clausewright.hdl.ports import PIXELS, InputStream
from clausewright.hdl.stimulus import Stimulus, coverage
from clausewright.parallel import Progress, no_progress
from clausewright.process import HEARTBEAT, Watchdog

from ..verification import Comparison, find_mismatches, without_probes

# MERGED bench: The program that feeds the C its inputs from one file and writes its answers to another, and those files.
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
class CBench:
    folder: Path
    values: dict[str, Any]
    watchdog: Watchdog

    @property
    def plan(self) -> CPlan:
        return self.values["plan"]

    @property
    def source(self) -> str:
        return f"{self.values['name']}.c"

    def write(self, template: str, file: str, **values: Any) -> str:
        (self.folder / file).write_text(render(template, **self.values, heartbeat=HEARTBEAT.decode(), **values))
        return file

    def run(self, *command: str, **options: Any) -> list[str]:
        return self.watchdog.run(command, self.folder, PATIENCE, **options)

    def write_inputs(self, feed: Stimulus) -> None:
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
def bench_for(model: Composite, name: str, timeout: float | None) -> Iterator[CBench]:
    """In a temporary folder that holds a fresh export."""
    watchdog, values = Watchdog(timeout), template_values(model, name)
    with tempfile.TemporaryDirectory(prefix="clausewright-") as folder:
        write_files(sources(values), folder)
        yield CBench(Path(folder), values, watchdog)


# MERGED host: Runs a bench on this machine.
_USUAL_COMPILER = "gcc" if os.name == "nt" else "cc"
_SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def host_compiler() -> list[str]:
    """`CC` may hold options too."""
    with naming("CC"):
        program, *options = shlex.split(os.environ.get("CC", "").replace(os.sep, "/")) or [_USUAL_COMPILER]
    found = shutil.which(program)
    require(found, f"there is no C compiler called {program!r}; install one, such as gcc, or name it in CC")
    return [str(Path(found or "").absolute()), *options]


def run_on_host(bench: CBench, count: int, sanitize: bool, progress: Progress) -> Answers:
    main = bench.write("bench.c", f"{PROGRAM}.c", machine=None)
    bench.run(*host_compiler(), *STRICT, *_SANITIZERS * sanitize, main, bench.source, "-o", PROGRAM)
    # Nothing is allocated, and the search for leaks fails in some containers.
    environment = {"ASAN_OPTIONS": "detect_leaks=0", **os.environ}
    bench.run(str(bench.folder / PROGRAM), name="the C", environment=environment, on_heartbeat=progress)
    return bench.read_answers(count, "=")


# MERGED firmware: Links a bench as firmware for a Cortex-M, and runs it under QEMU.
COMPILER, EMULATOR = "arm-none-eabi-gcc", "qemu-system-arm"

_PACKAGES = {COMPILER: "gcc-arm-none-eabi", EMULATOR: "qemu-system-arm"}
_LIBGCC_FRAME = 48  # its division and its long multiplication push fewer bytes
_MEMORY = 4 << 20  # of each kind, in every machine
_CLOCK_SHIFT = 5  # each instruction takes 2 to this power nanoseconds of the machine's time
_KNOWN_LOOP = 100_000  # instructions


class Machine(NamedTuple):
    name: str
    flash: int = 0
    ram: int = 0x20000000
    timer: int = 0x40000000
    timer_hz: int = 25_000_000


_MACHINES = {
    "cortex-m0": Machine("mps2-an385"),  # a Cortex-M3 runs the same instructions, and has room for any budget
    "cortex-m0plus": Machine("mps2-an385"),
    "cortex-m3": Machine("mps2-an385"),
    "cortex-m4": Machine("mps2-an386"),
    "cortex-m7": Machine("mps2-an500"),
    "cortex-m33": Machine("mps2-an505", 0x10000000, 0x38000000, 0x50000000, 20_000_000),
}


class Sizes(NamedTuple):
    flash: int
    ram: int
    stack: int
    """The part of `ram` that the deepest chain of calls takes."""


def require_tool(tool: str) -> None:
    require(shutil.which(tool), f"{tool} is not on PATH; install it (on Debian, apt install {_PACKAGES[tool]})")


def link(bench: CBench, core: str) -> Sizes:
    """No C library is linked, so any use of one would fail here."""
    machine, target = _MACHINES[core], (f"-mcpu={core}", "-mthumb", "-mfloat-abi=soft")
    main = bench.write("bench.c", f"{PROGRAM}.c", machine=machine, known_loop=_KNOWN_LOOP)
    bench.run(COMPILER, *target, *STRICT, "-ffreestanding", "-fcallgraph-info=su", "-c", main, bench.source)
    stack = _deepest_stack("".join(file.read_text() for file in bench.folder.glob("*.ci")))
    script = bench.write("firmware.ld", "firmware.ld", machine=machine, stack=stack)
    objects = sorted(file.name for file in bench.folder.glob("*.o"))
    bench.run(COMPILER, *target, "-nostdlib", "-T", script, "-Wl,-Map=firmware.map", *objects, "-lgcc", "-o", PROGRAM)
    symbols = re.findall(r"(0x\w+)\s+(\w+)_used =", (bench.folder / "firmware.map").read_text())
    used = {memory: int(size, 16) for size, memory in symbols}
    return Sizes(used["flash"], used["ram"], stack)


def emulate(bench: CBench, core: str, sizes: Sizes, count: int, progress: Progress) -> tuple[Answers, Integers]:
    """The answers, and each one's instructions. QEMU's clock counts those, and the firmware reads it from a timer."""
    machine = _MACHINES[core]
    require(
        max(sizes.flash, sizes.ram) <= _MEMORY,
        f"QEMU's {machine.name} has only 4M of flash and of RAM; verify this model without a board",
    )
    bench.run(
        *(EMULATOR, "-M", machine.name, "-kernel", PROGRAM, "-icount", f"shift={_CLOCK_SHIFT}"),
        *("-semihosting-config", "enable=on,target=native", "-nodefaults", "-display", "none"),
        on_heartbeat=progress,
    )
    answers, per_tick = bench.read_answers(count, "<"), 1e9 / machine.timer_hz / 2**_CLOCK_SHIFT
    counted = answers.known_ticks * per_tick
    require(
        abs(counted - _KNOWN_LOOP) < 20,
        f"QEMU counted {counted:,.0f} instructions in a loop of {_KNOWN_LOOP:,}; use another release, such as 7.2",
    )
    return answers, np.rint(answers.ticks * per_tick).astype(np.int64)


def _deepest_stack(graph: str) -> int:
    """From the compiler's call graph. Nothing recurses, and nothing is called through a pointer."""
    frames = {name: int(size) for name, size in re.findall(r'node: \{ title: "([^"]+)".*?(\d+) bytes \(', graph)}
    calls = defaultdict[str, set[str]](set)
    for caller, callee in re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', graph):
        calls[caller].add(callee)

    def depth(function: str) -> int:
        return frames.get(function, 0) + max(map(depth, calls[function]), default=_LIBGCC_FRAME)

    deepest = max(map(depth, frames))
    return deepest + -deepest % 8


@dataclass(frozen=True)
class CVerification(Comparison):
    sanitized: bool
    board: str | None = None
    """None on this machine, as are the fields below."""
    flash: int | None = None
    ram: int | None = None
    instructions_per_image: int | None = None
    """The mean, counted by the emulator."""
    most_instructions: int | None = None

    def lines(self) -> list[str]:
        place = f"on QEMU's {self.board}" if self.board else "on this machine" + ", sanitized" * self.sanitized
        lines = [*self.design_faults, *(str(each).replace("in hardware", "in C") for each in self.first_mismatches)]
        lines.append(self.verdict(f"in C {place}"))
        if self.board:
            lines.append(
                f"It took {self.instructions_per_image:,} instructions an image (at most {self.most_instructions:,}), "
                f"{self.flash:,} bytes of flash and {self.ram:,} of RAM."
            )
        return lines


def verify_c(
    model: Composite,
    images: ArrayLike,
    *,
    board: str | Processor | None = None,
    flash: str | int | None = None,
    ram: str | int | None = None,
    design: PathLike | None = None,
    name: str | None = None,
    sanitize: bool = False,
    timeout: float | None = None,
    progress: Progress = no_progress,
) -> CVerification:
    """Compiles the model's C with every warning as an error, and runs it on `images`, or on a capture's input.

    With a `board`, it must link within `flash` and `ram`, and runs under QEMU. `design` is a folder of exported C to
    check in place of a fresh export; `name` is its prefix. `sanitize` adds the address and undefined-behaviour checks.
    """
    started, device = time.perf_counter(), _device(board, flash, ram, sanitize)
    feed, measured = Stimulus(model, images, try_nan=True), {}
    progress = without_probes(progress, feed)
    require(len(feed), "there are no images, and no images would prove nothing; give 1 or more")
    exported = None if design is None else _find_header(Path(design), name)
    name = exported.stem if exported else name
    with bench_for(model, DEFAULT_NAME if name is None else name, timeout) as bench:
        faults = _take_export(bench, exported) if exported else ()
        bench.write_inputs(feed)
        if device is None:
            answers = run_on_host(bench, len(feed), sanitize, progress)
        else:
            sizes = link(bench, device.name)
            device.check(device.footprint(model)._replace(flash=sizes.flash, ram=sizes.ram))
            answers, counts = emulate(bench, device.name, sizes, len(feed), progress)
            measured = {"flash": sizes.flash, "ram": sizes.ram, "most_instructions": int(counts.max())}
            measured["instructions_per_image"] = round(counts.mean())
    mismatches, first = find_mismatches(feed, answers.class_sums, answers.classes)
    covered = coverage(model, feed.images)
    return CVerification(
        passed=not mismatches and not faults,
        images=len(feed) - feed.nan_inputs,
        nan_inputs=feed.nan_inputs,
        mismatches=mismatches,
        first_mismatches=first,
        design_faults=faults,
        clauses=covered.clauses,
        clauses_fired=covered.fired,
        sanitized=sanitize,
        seconds=time.perf_counter() - started,
        board=device.name if device else None,
        **measured,
    )


def _device(
    board: str | Processor | None, flash: str | int | None, ram: str | int | None, sanitize: bool
) -> Processor | None:
    """It also looks for the tools, so that a missing one shows before any work."""
    if board is None:
        require(flash is None and ram is None, "flash and RAM are a microcontroller's; name the board too")
        host_compiler()
        return None
    device = find_microcontroller(board, flash, ram)
    require(not sanitize, f"the sanitizers do not run on a {device.name}; leave out the board, or them")
    require_tool(COMPILER)
    require_tool(EMULATOR)
    return device


def _find_header(design: Path, name: str | None) -> Path:
    """In a folder of C, or in an Arduino library."""
    headers = [file for folder in (design, design / "src") for file in sorted(folder.glob("*.h"))]
    ours = [file for file in headers if name in (None, file.stem) and b"_CLAUSEWRIGHT_H" in file.read_bytes()]
    require(ours, f"there is no {f'{name}.h' if name else 'exported header'} in {design}; export the C there first")
    require(len(ours) == 1, f"{design} holds {', '.join(file.name for file in ours)}; give the name of one")
    return ours[0]


def _take_export(bench: CBench, header: Path) -> tuple[str, ...]:
    """Puts the exported files in place of the fresh ones, and says which differ."""
    require(
        bench.values["id"].encode() in header.read_bytes(),
        f"{header} was exported from a different model; export this one, or give the other",
    )
    faults = []
    for file in (header, header.with_suffix(".c")):
        content, fresh = file.read_bytes().replace(b"\r\n", b"\n"), bench.folder / file.name  # Git may change line ends
        if content != fresh.read_bytes():
            faults.append(f"{file} has been changed since it was exported, or comes from another release")
        fresh.write_bytes(content)
    return tuple(faults)
