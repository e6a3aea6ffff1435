"""Links a bench as firmware for a Cortex-M, and runs it under QEMU."""

import re
import shutil
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from clausewright.arrays import Integers
from clausewright.errors import require
from clausewright.parallel import Progress

from .bench import PROGRAM, STRICT, Answers, Bench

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


def link(bench: Bench, core: str) -> Sizes:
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


def emulate(bench: Bench, core: str, sizes: Sizes, count: int, progress: Progress) -> tuple[Answers, Integers]:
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
