"""What a build made."""

import os
import shlex
from pathlib import Path
from subprocess import list2cmdline

import msgspec

from clausewright.atomic import PathLike

from ..cost import Chip, Cost


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """What is known before any tool has run."""

    board: str
    chip: Chip
    core: str
    width: int
    clauses: int
    estimate: Cost
    clock_mhz: float
    """What the PLL is set to."""
    cycles_per_image: int
    images_per_second: float
    """The clock over the cycles: the core's own rate, which a link seldom reaches."""
    link: str
    baud: int | None
    link_images_per_second: float

    def lines(self, used: Cost | None = None) -> list[str]:
        luts = "Logic cells" if self.chip.family == "ice40" else "LUTs"
        rows = [f"{'':12}{'' if used is None else 'used':>8}{'estimate':>10}{'chip':>8}"]
        for title, field in ((luts, "luts"), ("Block RAMs", "block_rams"), ("SPRAMs", "bulk_rams")):
            if room := getattr(self.chip.cells, field):
                count = "" if used is None else f"{getattr(used, field):,}"
                rows.append(f"{title:12}{count:>8}{getattr(self.estimate, field):>10,}{room:>8,}")
        link = f"UART at {self.baud:,} baud" if self.baud else "SPI at its fastest"
        return [
            f"{self.board} ({self.chip.name}): {self.core} core of width {self.width}, {self.clauses:,} clauses",
            "",
            *rows,
            "",
            f"Core: {self.images_per_second:,.0f} images a second, "
            f"at {self.clock_mhz:.5g} MHz and {self.cycles_per_image:,} clocks an image.",
            f"Link: at most {self.link_images_per_second:,.1f} images a second, by {link}.",
        ]


class Build(Plan, frozen=True, kw_only=True):
    """The content of report.json. Its files are named relative to the build's folder."""

    used: Cost
    routed_mhz: float
    """The fastest clock at which the routed design meets timing."""
    seed: int
    model_id: str
    """As the board reports it."""
    model_fingerprint: str
    bitstream: str
    flash_image: str
    """The file to write to the flash: the bitstream, or for an engine the bitstream and the model."""
    programmer: tuple[str, ...]

    def flash_command(self, folder: PathLike = ".") -> str | None:
        """For a shell, if the board names a programmer."""
        path = str(Path(folder, self.flash_image))
        words = [*self.programmer, f"./{path}" if path.startswith("-") else path]
        return (list2cmdline if os.name == "nt" else shlex.join)(words) if self.programmer else None

    def summary(self, folder: PathLike = ".", *notes: str) -> list[str]:
        command = self.flash_command(folder)
        by_hand = f"Write {Path(folder, self.flash_image)} to the board's flash, from address 0."
        return [
            *self.lines(self.used),
            f"Timing is met: the routed design could run at {self.routed_mhz:.1f} MHz.",
            *notes,
            "",
            by_hand if command is None else f"To flash it: {command}",
        ]
