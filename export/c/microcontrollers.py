"""A microcontroller is a board too: a core, a clock, and so much flash and RAM."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from clausewright import ClausewrightError, Composite
from clausewright.errors import require

from .costs import estimate
from .plan import CPlan

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}


class Cpu(NamedTuple):
    clock: float
    """The default, in MHz."""
    cycles_per_instruction: float
    """Assumed, for code that is mostly loads and logic, in memory without wait states."""
    thumb2: bool = True


CPUS = {
    "cortex-m0": Cpu(48, 1.7, thumb2=False),
    "cortex-m0plus": Cpu(48, 1.6, thumb2=False),
    "cortex-m3": Cpu(72, 1.6),
    "cortex-m4": Cpu(64, 1.6),
    "cortex-m7": Cpu(216, 1.2),
    "cortex-m33": Cpu(64, 1.5),
}
DEFAULT_FLASH, DEFAULT_RAM = "256K", "64K"


class Footprint(NamedTuple):
    """Of the least firmware that runs a model: start-up code, one input buffer and the stack are counted."""

    flash: int
    ram: int
    instructions: int
    """For an image like the training data. It is meant to be high, but is no bound: clauses end early or late."""
    images_per_second: float


@dataclass(frozen=True)
class Processor:
    name: str
    flash: int
    ram: int
    clock: float
    """In MHz."""

    def __str__(self) -> str:
        return f"{self.name} with {describe_size(self.flash)} of flash and {describe_size(self.ram)} of RAM"

    def rate(self, instructions: float) -> float:
        """Images a second, if each takes so many instructions."""
        return self.clock * 1e6 / (instructions * CPUS[self.name].cycles_per_instruction)

    def footprint(self, model: Composite) -> Footprint:
        """An estimate from above, which needs no compiler."""
        flash, ram, instructions = estimate(CPlan.of(model), thumb2=CPUS[self.name].thumb2)
        return Footprint(flash, ram, instructions, self.rate(instructions))

    def fits(self, model: Composite, min_rate: float | None = None) -> bool:
        return not self._shortfalls(self.footprint(model), min_rate)

    def check(self, footprint: Footprint, min_rate: float | None = None) -> None:
        """Refuses what does not fit, and says what would."""
        if shortfalls := self._shortfalls(footprint, min_rate):
            needs, options = zip(*shortfalls, strict=True)
            rate = f" --min-rate {min_rate:.10g} --clock {self.clock:.10g}" if min_rate else ""
            raise ClausewrightError(
                f"the model does not fit the {self}: it needs {' and '.join(needs)}; use {' '.join(options)}, or "
                f"compress it with --board {self.name} --flash {describe_size(self.flash)} "
                f"--ram {describe_size(self.ram)}{rate}"
            )

    def _shortfalls(self, footprint: Footprint, min_rate: float | None) -> list[tuple[str, str]]:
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
    """Whether it is meant as one, so that a wrong core is told the right ones."""
    return isinstance(name, Processor) or (
        isinstance(name, str) and name.lower().startswith("cortex") and ":" not in name
    )


def find_microcontroller(
    name: str | Processor,
    flash: str | int | None = None,
    ram: str | int | None = None,
    clock: float | None = None,
) -> Processor:
    """Sizes are in bytes, or text such as "256K". The clock is in MHz."""
    if isinstance(name, Processor):
        require((flash, ram, clock) == (None,) * 3, f"the {name} has its sizes and clock; leave the others out")
        return name
    core = name.lower().replace("+", "plus")
    require(core in CPUS, f"there is no microcontroller called {name!r}; use one of {', '.join(CPUS)}")
    require(clock is None or 0 < clock < math.inf, f"the clock is {clock}; use MHz, above 0")
    sizes = _size("flash", DEFAULT_FLASH if flash is None else flash), _size("RAM", DEFAULT_RAM if ram is None else ram)
    return Processor(core, *sizes, clock or CPUS[core].clock)


def describe_size(size: int) -> str:
    return next(f"{size // unit}{letter.upper()}" for letter, unit in reversed(_UNITS.items()) if size % unit == 0)


def _size(what: str, size: str | int) -> int:
    parts = re.fullmatch(r"(\d{1,10}(?:\.\d{1,9})?) ?([km]?)(?:i?b)?", str(size).strip().lower())
    count = int(float(parts[1]) * _UNITS[parts[2]]) if parts else 0
    require(1024 <= count <= 1 << 29, f"the {what} is {size!r}; use 1K to 512M, as bytes or with K or M, such as 256K")
    return count
