"""The processors that the C is built for, their toolchains, and whether a model fits one.

Everything that depends on a processor is here. Another Cortex-M is one more entry in `CPUS`. Another architecture is
one more `Toolchain`, with its start-up code and linker script in `templates/`.
"""

import math
import re
import shutil
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import NamedTuple

from clausewright import ClausewrightError, Composite
from clausewright.errors import require

from .costs import estimate
from .plan import CPlan

DEFAULT_FLASH, DEFAULT_RAM = "256K", "64K"

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}


@dataclass(frozen=True)
class Toolchain:
    """How C is compiled, linked and emulated for one instruction set, and what it costs there."""

    compiler: str
    """A GCC cross-compiler."""
    flags: tuple[str, ...]
    """Its options, in which `{cpu}` stands for the processor's name."""
    emulator: str
    """A QEMU system emulator."""
    debian_packages: tuple[str, str]
    """The packages that hold the compiler and the emulator."""
    startup: str
    """The template of the test firmware's reset code, timer and file access."""
    linker_script: str
    """The template of its linker script."""
    library_frame: int
    """The most bytes of stack that a routine of the compiler's own library takes."""
    bytes_per_instruction: float
    length_factor: float = 1
    """The instructions in the code, for each one that `costs.py` counts."""
    instruction_factor: float = 1
    """The instructions that are executed, for each one that `costs.py` counts."""
    packed_instructions: bool = False
    """Whether it has Arm's instructions on two 16-bit lanes."""

    def missing_tools(self) -> dict[str, str]:
        """The tools that are not on PATH, each with the Debian package that holds it."""
        tools = zip((self.compiler, self.emulator), self.debian_packages, strict=True)
        return {tool: package for tool, package in tools if not shutil.which(tool)}


class QemuMachine(NamedTuple):
    """A board that QEMU emulates, with the addresses of its flash, RAM and timer."""

    name: str
    flash: int = 0
    ram: int = 0x20000000
    timer: int = 0x40000000
    timer_hz: int = 25_000_000
    memory: int = 4 << 20
    """The bytes of flash, and also of RAM."""


class Cpu(NamedTuple):
    """A processor core, such as the Cortex-M4."""

    toolchain: Toolchain
    machine: QemuMachine
    clock: float
    """The default clock, in MHz."""
    cycles_per_instruction: float
    """This is assumed, for code that is mostly loads and logic, in memory without wait states."""


THUMB2 = Toolchain(
    compiler="arm-none-eabi-gcc",
    flags=("-mcpu={cpu}", "-mthumb", "-mfloat-abi=soft"),
    emulator="qemu-system-arm",
    debian_packages=("gcc-arm-none-eabi", "qemu-system-arm"),
    startup="cortex_m_startup.c",
    linker_script="cortex_m.ld",
    library_frame=48,  # libgcc's division and long multiplication push fewer bytes
    bytes_per_instruction=3.4,
)
# Thumb-1 has half the registers, and no shifted operands.
THUMB1 = replace(THUMB2, length_factor=1.3, instruction_factor=1.8)
THUMB2_DSP = replace(THUMB2, packed_instructions=True)

CPUS = {
    # The Cortex-M3's machine runs the Cortex-M0's instructions too, and has room for any budget.
    "cortex-m0": Cpu(THUMB1, QemuMachine("mps2-an385"), 48, 1.7),
    "cortex-m0plus": Cpu(THUMB1, QemuMachine("mps2-an385"), 48, 1.6),
    "cortex-m3": Cpu(THUMB2, QemuMachine("mps2-an385"), 72, 1.6),
    "cortex-m4": Cpu(THUMB2_DSP, QemuMachine("mps2-an386"), 64, 1.6),
    "cortex-m7": Cpu(THUMB2_DSP, QemuMachine("mps2-an500"), 216, 1.2),
    # Not every Cortex-M33 has the packed instructions.
    "cortex-m33": Cpu(THUMB2, QemuMachine("mps2-an505", 0x10000000, 0x38000000, 0x50000000, 20_000_000), 64, 1.5),
}


class CFootprint(NamedTuple):
    """What the smallest firmware that runs a model takes. Start-up code, one input buffer and the stack are counted."""

    flash: int
    ram: int
    instructions: int
    """For an image like the training data. It is meant to be high, but is no bound: clauses end early or late."""
    images_per_second: float


@dataclass(frozen=True)
class Processor:
    """One of `CPUS`, with its bytes of flash and RAM, and its clock in MHz."""

    name: str
    flash: int
    ram: int
    clock: float

    def __post_init__(self) -> None:
        _require_known(self.name, self.name)

    def __str__(self) -> str:
        return f"{self.name} with {describe_size(self.flash)} of flash and {describe_size(self.ram)} of RAM"

    @property
    def cpu(self) -> Cpu:
        return CPUS[self.name]

    @property
    def toolchain(self) -> Toolchain:
        return self.cpu.toolchain

    def rate(self, instructions: float) -> float:
        """Gives the images a second, if each takes so many instructions."""
        return self.clock * 1e6 / (instructions * self.cpu.cycles_per_instruction)

    def footprint(self, model: Composite) -> CFootprint:
        """Estimates the model's footprint from above. It needs no compiler."""
        toolchain = self.toolchain
        cost = estimate(CPlan.of(model), toolchain.packed_instructions)
        flash = cost.constant_bytes + cost.length * toolchain.length_factor * toolchain.bytes_per_instruction
        instructions = int(cost.instructions * toolchain.instruction_factor)
        return CFootprint(int(flash), cost.ram, instructions, self.rate(instructions))

    def fits(self, model: Composite, min_rate: float | None = None) -> bool:
        """Says whether the model's estimate fits the flash and the RAM, at `min_rate` images a second if given."""
        return not self._shortfalls(self.footprint(model), min_rate)

    def check(self, footprint: CFootprint, min_rate: float | None = None) -> None:
        """Raises an error if the footprint does not fit, which says what would."""
        if shortfalls := self._shortfalls(footprint, min_rate):
            needs, options = zip(*shortfalls, strict=True)
            rate = f" --min-rate {min_rate:.10g} --clock {self.clock:.10g}" if min_rate else ""
            raise ClausewrightError(
                f"the model does not fit the {self}: it needs {' and '.join(needs)}; use {' '.join(options)}, or "
                f"compress it with --board {self.name} --flash {describe_size(self.flash)} "
                f"--ram {describe_size(self.ram)}{rate}"
            )

    def _shortfalls(self, footprint: CFootprint, min_rate: float | None) -> list[tuple[str, str]]:
        require(min_rate is None or 0 < min_rate < math.inf, f"--min-rate is {min_rate}; use images a second, above 0")
        found = [
            (f"{need:,} bytes of {what}", f"--{what.lower()} {math.ceil(need / 1024)}K")
            for what, need, room in (("flash", footprint.flash, self.flash), ("RAM", footprint.ram, self.ram))
            if need > room
        ]
        if min_rate and footprint.images_per_second < min_rate:
            clock = math.ceil(self.clock * min_rate / footprint.images_per_second)
            found.append((f"{clock:,} MHz for {min_rate:,.10g} images a second", f"--clock {clock}"))
        return found


def is_microcontroller(name: object) -> bool:
    """Says whether `name` is a `Processor`, or names one of `CPUS`.

    A near miss counts too, so that the error for a misspelt processor lists the processors and not the FPGA boards.
    """
    if isinstance(name, str) and ":" not in name:  # with a colon, it names the class of an FPGA board
        return bool(get_close_matches(_cpu_name(name), CPUS, cutoff=0.7))
    return isinstance(name, Processor)


def find_microcontroller(
    name: str | Processor,
    flash: str | int | None = None,
    ram: str | int | None = None,
    clock: float | None = None,
) -> Processor:
    """Gives the processor called `name`. Sizes are in bytes, or text such as "256K". The clock is in MHz."""
    if isinstance(name, Processor):
        require((flash, ram, clock) == (None,) * 3, f"the {name} has its sizes and clock; leave the others out")
        return name
    cpu = _cpu_name(name)
    _require_known(cpu, name)
    require(clock is None or 0 < clock < math.inf, f"the clock is {clock}; use MHz, above 0")
    sizes = _size("flash", DEFAULT_FLASH if flash is None else flash), _size("RAM", DEFAULT_RAM if ram is None else ram)
    return Processor(cpu, *sizes, clock or CPUS[cpu].clock)


def _cpu_name(name: str) -> str:
    return name.lower().replace("+", "plus")


def _require_known(cpu: str, typed: str) -> None:
    require(cpu in CPUS, f"there is no microcontroller called {typed!r}; use one of {', '.join(CPUS)}")


def describe_size(size: int) -> str:
    return next(f"{size // unit}{letter.upper()}" for letter, unit in reversed(_UNITS.items()) if size % unit == 0)


def _size(what: str, size: str | int) -> int:
    parts = re.fullmatch(r"(\d{1,10}(?:\.\d{1,9})?) ?([km]?)(?:i?b)?", str(size).strip().lower())
    count = int(float(parts[1]) * _UNITS[parts[2]]) if parts else 0
    require(1024 <= count <= 1 << 29, f"the {what} is {size!r}; use 1K to 512M, as bytes or with K or M, such as 256K")
    return count
