"""The view program as the tables that the view unit reads."""

from functools import lru_cache
from typing import NamedTuple

from amaranth.utils import exact_log2

from .passes import Pass
from .program import Program, Read
from .rom import Rom


class Scan(NamedTuple):
    """How a pass moves over its sources' strips, and where its results go. Few passes differ in this."""

    stride: int
    last_x: int
    last_y: int
    last_column: int
    rows: int
    column_bits: int
    result_column_mask: int
    strip_chunks: int


class Microcode:
    """`passes` has a record for each pass, and `reads` one for each of their reads. Some fields index the lists."""

    def __init__(self, program: Program, word_bits: int) -> None:
        self._program, passes = program, program.views.passes
        self._extends = program.views.value_bits > word_bits
        self.base_shift = exact_log2(min(map(program.words, program.views.maps)))
        self.shifts = sorted({tap.shift for each in passes for tap in each.taps})
        self.starts = sorted({each.start for each in passes})
        self.scans = sorted(set(map(self._scan, passes)))
        self.passes = Rom([self._pass(each, reads) for each, reads in zip(passes, program.reads, strict=True)])
        self.reads = Rom([self._read(read) for reads in program.reads for read in reads])

    def _scan(self, of: Pass) -> Scan:
        program, source = self._program, of.taps[0].source
        return Scan(
            stride=of.stride,
            last_x=(program.columns_visited(of) - 1) * of.stride,
            last_y=(program.rows(of.result) - 1) * of.stride,
            last_column=program.views.columns(source) - 1,
            rows=program.rows(source),
            column_bits=program.column_bits(source),
            result_column_mask=(1 << program.column_bits(of.result)) - 1,
            strip_chunks=program.rows(of.result) * program.views.row_chunks(of.result),
        )

    def _pass(self, of: Pass, reads: list[Read]) -> dict[str, int]:
        return {
            "kind": int(of.kind),
            "scan": self.scans.index(self._scan(of)),
            "start": self.starts.index(of.start),
            "base": self._program.bases[of.result] >> self.base_shift,
            "last_read": len(reads) - 1,
        }

    def _read(self, read: Read) -> dict[str, int]:
        tap = read.tap
        signed = tap.source.bounds[0] < 0
        negative_slope = tap.negative_slope if signed else tap.positive_slope
        return {
            "base": self._program.bases[tap.source] >> self.base_shift,
            "down": tap.down,
            "right": tap.right,
            "clamped": read.clamped,
            "inside": read.inside,
            "extend": signed and self._extends,
            "shift": self.shifts.index(tap.shift),
            "drop_negative": negative_slope == 0,
            "negate_negative": negative_slope < 0,
            "drop_positive": tap.positive_slope == 0,
            "negate_positive": tap.positive_slope < 0,
        }


microcode_for = lru_cache(maxsize=256)(Microcode)
