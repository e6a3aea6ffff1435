"""The core that an export or a simulation is of."""

from dataclasses import dataclass

import msgspec
from amaranth.lib import wiring

from clausewright import Composite
from clausewright.errors import require

from .boards import Board, find_board
from .choice import choose
from .cost import Chip
from .shapes import CoreShape, shape_for


class Target(msgspec.Struct, frozen=True):
    shape: CoreShape
    chip: Chip | None = None

    def core(self, model: Composite, *, portable: bool = True) -> wiring.Component:
        """One that is not `portable` may hold the chip's own cells, which only its netlist can simulate."""
        return self.shape.core(model, None if portable else self.chip)


@dataclass(frozen=True)
class CoreOptions:
    """How a user picks a core."""

    core: str | CoreShape | None = None
    """A shape, "wired" or "engine". By default the wired core; with a `board`, the one that suits it."""
    width: int | None = None
    board: str | Board | None = None
    """Takes the core that `build` makes for this board, with the same `link`, `min_rate` and `max_luts`."""
    link: str | None = None
    min_rate: float | None = None
    max_luts: int | None = None

    def __post_init__(self) -> None:
        if self.board is None:
            for option in ("link", "min_rate", "max_luts"):
                require(getattr(self, option) is None, f"{option} picks a core for a board; name the board too")
            require(self.core != "auto", "the core 'auto' is the one that suits a board; name the board too")
        if isinstance(self.core, CoreShape):
            require(self.width is None and self.board is None, "a shape fixes the core; give no width or board with it")

    def target(self, model: Composite) -> Target:
        if isinstance(self.core, CoreShape):
            return Target(self.core)
        if self.board is None:
            return Target(shape_for(model, self.core or "wired", self.width))
        board, core, link = find_board(self.board), self.core or "auto", self.link or "uart"
        choice = choose(
            model, board, core=core, width=self.width, link=link, min_rate=self.min_rate, max_luts=self.max_luts
        )
        return Target(choice.shape, board.chip)
