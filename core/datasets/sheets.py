"""A CSV file as spreadsheets and scripts write it: its header, its text and its numbers."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter

import numpy as np

from ..errors import ClausewrightError, require
from .files import File, composed, suffix_of
from .stored import Array
from .suffixes import IMAGE_SUFFIXES
from .unpacking import open_unpacked, unpacked_name

LABEL_NAMES = ("label", "labels", "class", "target", "category", "class name", "class label", "species", "activity")
PATH_NAMES = ("id", "image", "image id", "image name", "img", "file", "filename", "file name", "path")
PIXEL_NAME = re.compile(r"(p|px|pix|pixel)?[-_. ]?\d+([-_x]\d+)*", re.IGNORECASE)

_DELIMITERS = "\t;|,"  # the comma is last, since it may also be in a number
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's is last, since nearly any bytes are text in it
_NOT_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252; save it as 'CSV UTF-8'"
_SAMPLE_ROWS, _BLOCK_CELLS = 100, 1 << 16
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")

_Row = tuple[int, list[str]]
"""Its line number and its cells."""


def is_sheet(file: File) -> bool:
    return suffix_of(unpacked_name(file)) in (".csv", ".tsv")


def name_key(name: str) -> str:
    """Columns are the same if their names differ only in case, spaces and underscores."""
    return " ".join(composed(name).casefold().replace("_", " ").split())


def name_words(name: str) -> str:
    """ "session id" for `sessionID`, and "time ms" for `Time (ms)`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_image_path(cell: str) -> bool:
    return suffix_of(cell.strip()) in IMAGE_SUFFIXES


class Sheet:
    """Empty rows and titles above the header are passed over."""

    def __init__(self, file: File) -> None:
        with open_unpacked(file) as stream:
            self._content, self._first_line = stream.read(), 0
        self.encoding = _encoding_of(self._content)
        self._cells: dict[int, list[str]] = {}
        self._lines: list[int] = []
        self._delimiter = next((each for each in _DELIMITERS if self._usual_width(each) > 1), ",")
        top = list(islice(self._rows(self._delimiter), _SAMPLE_ROWS))
        require(top, "it is empty")
        self.width = self._usual_width(self._delimiter)
        while len(top) > 1 and _filled(top[0][1]) <= 1 < _filled(top[-1][1]) and not self._is_index_header(top[0][1]):
            del top[0]
        if len(top) > 2 and _is_above_header(top[0][1], top[1][1]):
            del top[0]
        self.names: tuple[str, ...] = ()
        first = [cell.strip().removeprefix("# ") for cell in top[0][1]]  # np.savetxt starts its header so
        if _is_header(first, [cells for _, cells in top[1:]]):
            self.names, self.width, top = tuple(map(composed, first)), len(first), top[1:]
        require(top, "it has a header, but no rows")
        self._first_line = top[0][0]
        self.sample = list(zip(*(cells for _, cells in islice(self.rows(), _SAMPLE_ROWS)), strict=True))
        """The top of each column."""
        self._has_decimal_commas = self._delimiter != "," and any(
            "," in cell and _NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)
            for cells in self.sample
            for cell in cells
        )

    def describe(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names and self.names[column] else f"column {column + 1}"

    def holds_numbers(self, column: int) -> bool:
        return _are_numbers(self.sample[column])

    def rows(self) -> Iterator[_Row]:
        for line, cells in self._rows(self._delimiter):
            if line >= self._first_line:
                if len(cells) != self.width:
                    found = len(cells)
                    lost = cells[self.width :] or self.names[found:] if self.names or found > self.width else ["?"]
                    require(not any(lost), f"line {line} has {found} cells, where {self.width} are expected")
                    cells = (cells + [""] * self.width)[: self.width]
                yield line, cells

    def read_cells(self, columns: Iterable[int]) -> None:
        """Keeps these columns for `cells`, since each pass over a long file takes a while."""
        if found := {column: list[str]() for column in columns if column not in self._cells}:
            lines, adders = [], [(column, cells.append) for column, cells in found.items()]
            for line, cells in self.rows():
                lines.append(line)
                for column, add in adders:
                    add(cells[column].strip())
            self._cells, self._lines = self._cells | found, lines

    def cells(self, column: int) -> list[str]:
        self.read_cells([column])
        return self._cells[column]

    def lines(self) -> list[int]:
        """Each row's line number."""
        return self._lines or [line for line, _ in self.rows()]

    def texts(self, column: int) -> list[str]:
        """The cells of a column that may have no empty one."""
        cells = self.cells(column)
        if "" in cells:
            line = self._lines[cells.index("")]
            raise ClausewrightError(f"line {line} has nothing in {self.describe(column)}; fill it in, or remove it")
        return cells

    def numbers(self, columns: Sequence[int]) -> Array:
        """(rows, columns): bytes if they all are, so that pixels take little memory."""
        rows, pick, blocks = self.rows(), itemgetter(*columns), []
        while block := list(islice(rows, 1 + _BLOCK_CELLS // len(columns))):
            values = None
            if not self._has_decimal_commas:
                with suppress(ValueError):
                    values = np.array([pick(cells) for _, cells in block], np.float64).reshape(len(block), -1)
            if values is None or not np.isfinite(values).all():
                values = np.array([[self._number(row, column) for column in columns] for row in block])
            small = values.clip(0, 255).astype(np.uint8)
            blocks.append(small if np.array_equal(small, values) else values)
        return np.concatenate(blocks)

    def _number(self, row: _Row, column: int) -> float:
        line, cell = row[0], row[1][column].strip()
        if cell.lower() in ("true", "false"):
            return float(cell.lower() == "true")
        mark, other = ",." if self._has_decimal_commas else ".,"
        if _NUMBER.fullmatch(cell) and other not in cell and np.isfinite(value := float(cell.replace(",", "."))):
            return value
        raise ClausewrightError(
            f"line {line} has {cell[:40]!r} in {self.describe(column)}, which is not a number such as 1234{mark}5; "
            "put it right, or leave the column out with --ignore-column"
        )

    def _rows(self, delimiter: str, *, strict: bool = True) -> Iterator[_Row]:
        lines = io.TextIOWrapper(io.BytesIO(self._content), self.encoding, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        try:
            yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        except UnicodeError as error:  # only the start of a long file is tried in Windows-1252
            raise ClausewrightError(_NOT_TEXT) from error
        except csv.Error as error:
            require(not strict, f"line {reader.line_num} is damaged ({error})")

    def _usual_width(self, delimiter: str) -> int:
        """Of the lower half of the first rows, which is below any titles."""
        widths = [len(cells) for _, cells in islice(self._rows(delimiter, strict=False), _SAMPLE_ROWS)]
        return Counter(widths[len(widths) // 2 :] or [1]).most_common(1)[0][0]

    def _is_index_header(self, cells: list[str]) -> bool:
        """As pandas writes over one column and its unnamed index."""
        return len(cells) == self.width == 2 and not cells[0]


def _encoding_of(content: bytes) -> str:
    if content.isascii():
        return "ascii"
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    require(matches, _NOT_TEXT)
    return min((match.encoding for match in matches), key=_ENCODINGS.index).replace("utf_8", "utf_8_sig")


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.strip().lower() in ("true", "false", "nan")


def _are_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(map(_is_number, cells)) > len(cells)


def _is_above_header(cells: list[str], below: list[str]) -> bool:
    """As a row is that names groups of columns."""
    if any(_is_number(cell) or is_image_path(cell) for cell in (*cells, *below)):
        return False
    return set(map(name_key, cells)).isdisjoint(LABEL_NAMES) and not set(map(name_key, below)).isdisjoint(LABEL_NAMES)


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    if len(cells) > 3 and cells == list(map(str, range(len(cells)))):  # as pandas names columns that have no names
        return True
    if any(map(is_image_path, cells)):
        return False
    unlike = 0
    for column, cell in enumerate(cells):
        others = [row[column].strip() for row in below if column < len(row)]
        if any(map(is_image_path, others[:1])):
            return True
        if _is_number(cell) or cell in others:
            continue
        if name_key(cell) in LABEL_NAMES + PATH_NAMES:
            return True
        if _are_numbers(others):
            unlike += cell not in ("", "?", "NA")
        elif all(others) and 0 < len(set(others)) <= len(others) / 20 and cell.lower() not in map(str.lower, others):
            return True  # a name above a few classes
    return unlike > sum(map(_is_number, cells))  # fewer are faults in a first row of numbers, and are named as that
