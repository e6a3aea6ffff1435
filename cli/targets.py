"""A board as something for `compress` to fit."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import to_builtins

from clausewright import Composite
from clausewright.errors import require

from .command import Report
from .reports import table

if TYPE_CHECKING:
    from clausewright.hdl.boards import Board
    from clausewright.hdl.choice import Choice
    from clausewright.trainer import Target
    from clausewright.trainer.compression.selection import Selection


@dataclass(frozen=True)
class BoardGoal:
    board: "Board"
    core: str
    min_rate: float | None

    @staticmethod
    def of(board: str | None, core: str | None, min_rate: float | None) -> "BoardGoal | None":
        """From the options."""
        if board is None:
            for option, value in (("--core", core), ("--min-rate", min_rate)):
                require(value is None, f"{option} is about a board; name one with --board")
            return None
        from clausewright.hdl.boards import find_board

        require(min_rate is None or 0 < min_rate < math.inf, f"--min-rate is {min_rate}; use images a second, above 0")
        return BoardGoal(find_board(board), core or "auto", min_rate)

    @property
    def target(self) -> "Target":
        from clausewright.trainer import Target

        core = "" if self.core == "auto" else f" in the {self.core} core"
        rate = f" at {self.min_rate:,.10g} images a second" if self.min_rate else ""
        return Target(f"the {self.board.name}{core}{rate}", lambda model: self._choice(model) is not None)

    def report(self, model: Composite, selection: "Selection") -> Report:
        choice, chip = self._choice(model), self.board.chip
        assert choice is not None
        rate, core = choice.images_per_second, to_builtins(choice.shape)["core"]
        clauses = {each.name: len(each.clauses) for each in model.specialists}
        rows = [
            (share.name, "kept", f"{len(share.planes)} of {share.all_planes}", f"{clauses.get(share.name, 0):,}")
            if share.planes
            else (share.name, f"left out: {share.reason}", "", "")
            for share in selection.shares
        ]
        lines = [
            *table(("Specialist", "", "Planes", "Clauses"), rows, text_columns=2),
            "",
            *["No view fits whole, so these have only their chosen planes."] * selection.redeclared,
            f"The cost model puts the {core} core, of width {choice.shape.width}, on the {self.board.name} in "
            f"{choice.cost.luts:,} of {chip.cells.luts:,} logic cells and {choice.cost.block_rams} of "
            f"{chip.cells.block_rams} block RAMs, at {rate:,.0f} images a second.",
        ]
        fields = {
            "board": self.board.name,
            "core": core,
            "width": choice.shape.width,
            "cost": to_builtins(choice.cost),
            "images_per_second": rate,
            "selection": to_builtins(selection.shares),
        }
        return Report(fields, lines)

    def _choice(self, model: Composite) -> "Choice | None":
        from clausewright.hdl.choice import fits

        return fits(model, self.board, core=self.core, min_rate=self.min_rate)
