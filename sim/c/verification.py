"""Holds the C's answers against the model's."""

import time
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.atomic import PathLike
from clausewright.errors import require
from clausewright.export.c import DEFAULT_NAME
from clausewright.export.c.microcontrollers import Microcontroller, find_microcontroller
from clausewright.hdl.coverage import coverage
from clausewright.hdl.feed import Feed
from clausewright.parallel import Progress, no_progress

from ..verification import Comparison, find_mismatches, without_probes
from .bench import Bench, bench_for
from .firmware import COMPILER, EMULATOR, emulate, link, require_tool
from .host import host_compiler, run_on_host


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
    board: str | Microcontroller | None = None,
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
    feed, measured = Feed(model, images, try_nan=True), {}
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
    board: str | Microcontroller | None, flash: str | int | None, ram: str | int | None, sanitize: bool
) -> Microcontroller | None:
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


def _take_export(bench: Bench, header: Path) -> tuple[str, ...]:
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
