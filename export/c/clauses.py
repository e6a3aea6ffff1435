"""The tables from which the C tests a specialist's clauses, flat or sliding, and adds up their votes."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from clausewright import Geometry, Specialist
from clausewright.arrays import Integers
from clausewright.specialist import PixelLiterals, decode_literals

from .tables import WORD, WORD_BITS, CArray, CInteger, CTable, ceiling
from .views import PlaneBuffer, PlaneBuffers

_BYTE = CInteger(1, signed=False)
_MOST_BYTES = 4096  # of literals' values; a byte is quicker to test than a bit
_MOST_WORDS = 8  # more take more RAM and code, and are hardly quicker


def clauses_to_test(specialist: Specialist) -> Integers:
    """The clauses that have a vote, and that may or may not fire."""
    return np.flatnonzero(specialist.voting & (specialist.clauses.lengths > 0))


@dataclass(frozen=True, eq=False)
class _Literals:
    """The literals of some clauses. Within a clause, those likeliest to be false come first."""

    buffer: PlaneBuffer
    places: list[int]
    """Where the planes that are used lie in the buffer. The literals count planes along this list."""
    lengths: Integers
    pixels: PixelLiterals
    """Clause after clause."""

    @classmethod
    def of(cls, specialist: Specialist, clauses: Integers, buffers: PlaneBuffers, shortest: int = 1) -> Self:
        """For these of its clauses, in this order. One with fewer literals than `shortest` repeats some."""
        geometry, own_lengths = specialist.clauses.geometry, specialist.clauses.lengths[clauses].astype(np.int64)
        lengths = np.maximum(own_lengths, shortest)
        owner = np.repeat(np.arange(len(clauses)), lengths)
        within = (np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]) % own_lengths[owner]
        codes = specialist.clauses.literals[specialist.clauses.starts[clauses][owner] + within].astype(np.int64)
        row, column, plane, negated = decode_literals(geometry, codes)
        density = np.array(buffers.densities(specialist))[plane]
        # Where the levels tell nothing: training includes a literal that is mostly true more than its negation.
        uses = np.bincount(codes, minlength=2 * geometry.pixel_features)
        favour = (uses[codes] + 1) / (uses[codes] + uses[codes ^ 1] + 2)
        chance = np.where(negated, 1 - density, density) + favour / 16
        order = np.argsort(owner << 16 | (chance * 2**15).astype(np.int64), kind="stable")
        used = np.flatnonzero(np.bincount(plane))
        pixels = PixelLiterals(row[order], column[order], np.searchsorted(used, plane[order]), negated[order])
        return cls(*buffers.place(specialist, used), lengths, pixels)

    @property
    def starts(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.lengths)])


@dataclass(frozen=True, eq=False)
class VoteTables:
    """What each clause adds to the class sums when it fires."""

    most_unrolled: ClassVar = 16

    tables: dict[str, CTable]
    multiplier: int
    nibbles: bool
    """Two classes' weights share a byte, each plus 8."""
    per_clause: int
    """The items of `weights` that a clause has."""

    @staticmethod
    def of(specialist: Specialist, clauses: Integers) -> "VoteTables":
        """For these of its clauses, in this order."""
        weights = specialist.weights[clauses].astype(np.int64)
        if specialist.owners is not None:
            tables = {"weights": CTable(weights), "owners": CTable(specialist.owners[clauses])}
            return VoteTables(tables, specialist.multiplier, False, 1)
        nibbles = bool(weights.min() >= -8 and weights.max() < 8)
        if nibbles:
            raised = np.pad(weights + 8, ((0, 0), (0, weights.shape[1] % 2)))
            weights = raised[:, ::2] | raised[:, 1::2] << 4
        return VoteTables({"weights": CTable(weights)}, specialist.multiplier, nibbles, weights.shape[1])


@dataclass(frozen=True, eq=False)
class FlatClauses:
    """Clauses on a single patch, which are tested in rounds.

    Each round tests the next few literals of the clauses that are still true, and lists those that stay so. It does
    that without a branch, since no processor can predict which clauses are true. The longest clauses come first, so
    those that have passed all their rounds are at the end of the list.
    """

    kind: ClassVar = "flat"
    per_round: ClassVar = 4
    batch: ClassVar = 256
    """The clauses that go through the rounds together, so that the list is short."""

    buffer: PlaneBuffer
    planes: int
    in_bytes: bool
    values: CArray
    """The values of all the features, and then of their negations."""
    lengths: Integers
    tables: dict[str, CTable]
    votes: VoteTables

    @staticmethod
    def of(specialist: Specialist, clauses: Integers, buffers: PlaneBuffers) -> "FlatClauses":
        clauses = clauses[np.argsort(-specialist.clauses.lengths[clauses].astype(np.int64), kind="stable")]
        literals = _Literals.of(specialist, clauses, buffers)
        buffer, planes, lengths = literals.buffer, len(literals.places), literals.lengths
        in_bytes = 2 * planes * buffer.height * buffer.width <= min(_MOST_BYTES, int(lengths.sum()))
        pitch, rows = buffer.width if in_bytes else buffer.row_words * WORD_BITS, 2 * planes * buffer.height
        row, column, plane, negated = literals.pixels
        codes = ((negated * planes + plane) * buffer.height + row) * pitch + column
        tested = np.searchsorted(-lengths, -np.arange(0, lengths[0], FlatClauses.per_round))
        rounds = np.repeat(np.arange(len(tested)), tested)
        clause = np.arange(len(rounds)) - (np.cumsum(tested) - tested)[rounds]
        # A clause's last literal is repeated to fill its last round.
        within = np.minimum(
            rounds[:, None] * FlatClauses.per_round + np.arange(FlatClauses.per_round), lengths[clause, None] - 1
        )
        tables = {
            "planes": CTable(np.multiply(literals.places, buffer.plane_words)),
            "round_clauses": CTable(np.append(tested, 0)),
            "literals": CTable(codes[literals.starts[clause, None] + within]),
        }
        values = CArray(_BYTE, rows * pitch) if in_bytes else CArray(WORD, rows * buffer.row_words)
        return FlatClauses(buffer, planes, in_bytes, values, lengths, tables, VoteTables.of(specialist, clauses))

    @property
    def scratch(self) -> dict[str, CArray]:
        return {"values": self.values, "passed": CArray(_BYTE, min(self.batch, len(self.lengths)))}


@dataclass(frozen=True)
class Tiling:
    """How a window's patches are divided into tiles of a few words.

    Narrow rows lie side by side in lanes: word i has the rows i, i + `words`, and so on.
    """

    geometry: Geometry
    lanes: int
    words: int

    @staticmethod
    def of(geometry: Geometry) -> "Tiling":
        lanes = max(1, WORD_BITS // geometry.width)
        tiles = ceiling(geometry.patch_rows, lanes * _MOST_WORDS)
        words = ceiling(geometry.patch_rows, lanes * tiles)
        return Tiling(geometry, min(lanes, ceiling(geometry.patch_rows, words)), words)

    @property
    def rows(self) -> int:
        return self.lanes * self.words

    @property
    def columns(self) -> int:
        return min(self.geometry.patch_columns, WORD_BITS)

    @property
    def down(self) -> int:
        return ceiling(self.geometry.patch_rows, self.rows)

    @property
    def across(self) -> int:
        return ceiling(self.geometry.patch_columns, WORD_BITS)

    @property
    def depth(self) -> int:
        """The words in one copy of a plane."""
        return self.words + self.geometry.window_height - 1

    @property
    def partial_words(self) -> range:
        """The words that have a lane below the last row of patches, in the last tile."""
        last_rows = self.geometry.patch_rows - (self.down - 1) * self.rows
        return range(max(0, last_rows - (self.lanes - 1) * self.words), self.words)

    def rows_from(self) -> Integers:
        """Item `rows` − r + i has the patches of word i that are in row r of the tile or below."""
        lanes = np.arange(self.lanes)
        below = np.arange(-self.rows, self.words)[:, None] + lanes * self.words >= 0
        return below @ ((1 << self.columns) - 1 << lanes * self.geometry.width)

    def columns_from(self) -> Integers:
        """Item c has the patches of any word that are in column c of the tile or right of it."""
        every_lane = sum(1 << lane * self.geometry.width for lane in range(self.lanes))
        return ((1 << self.columns) - (1 << np.arange(self.columns + 1))) * every_lane


@dataclass(frozen=True, eq=False)
class SlidingClauses:
    """Clauses on a sliding window, which are tested on a tile of patches at a time.

    For each tile, every plane is first copied at each sideways shift, plain and negated. A literal is then only a place
    in those copies, and one row down is one word on. A word is dropped once no patch is left, and a clause once it has
    fired.
    """

    kind: ClassVar = "sliding"
    leading: ClassVar = 3
    """The literals that are ANDed before the first look at whether any patch is left."""

    tiling: Tiling
    buffer: PlaneBuffer
    planes: int
    groups: int
    """Runs of clauses whose boxes have the same rows."""
    lengths: Integers
    boxes: Integers
    anywhere: bool
    """Every box is whole. The copies then hold only columns that are patches, and a clause needs no mask of its own."""
    tables: dict[str, CTable]
    votes: VoteTables

    @staticmethod
    def of(specialist: Specialist, clauses: Integers, buffers: PlaneBuffers) -> "SlidingClauses":
        geometry, boxes = specialist.clauses.geometry, specialist.clauses.boxes.astype(np.int64)
        clauses = clauses[np.lexsort((specialist.clauses.lengths[clauses], boxes[clauses, 1], boxes[clauses, 0]))]
        tiling, boxes = Tiling.of(geometry), boxes[clauses]
        literals = _Literals.of(specialist, clauses, buffers, SlidingClauses.leading)
        row, column, plane, negated = literals.pixels
        firsts = np.flatnonzero(np.diff(boxes[:, :2], axis=0, prepend=-1).any(1))
        anywhere = bool(np.all(boxes == (0, geometry.patch_rows, 0, geometry.patch_columns)))
        tables = {
            "planes": CTable(np.multiply(literals.places, literals.buffer.plane_words)),
            "rows_from": CTable(tiling.rows_from()),
            "columns_from": CTable(tiling.columns_from()),
            "group_rows": CTable(boxes[firsts, :2]),
            "group_clauses": CTable(np.append(firsts, len(clauses))),
            "group_literals": CTable(literals.starts[firsts]),
            "clauses": CTable(literals.lengths if anywhere else np.column_stack([literals.lengths, boxes[:, 2:]])),
            "literals": CTable(((plane * geometry.window_width + column) * 2 + negated) * tiling.depth + row),
        }
        votes = VoteTables.of(specialist, clauses)
        return SlidingClauses(
            tiling, literals.buffer, len(literals.places), len(firsts), literals.lengths, boxes, anywhere, tables, votes
        )

    @property
    def scratch(self) -> dict[str, CArray]:
        tiling = self.tiling
        copies = {"copies": CArray(WORD, self.planes * tiling.geometry.window_width * 2 * tiling.depth)}
        fired = {"fired": CArray(WORD, ceiling(len(self.lengths), WORD_BITS))}
        return copies | fired if tiling.down * tiling.across > 1 else copies
