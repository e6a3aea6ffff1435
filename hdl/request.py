"""What is asked of a core on a board, and the search of the cost model for one that gives it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from clausewright import ClausewrightError, Composite
from clausewright.errors import require

from .boards import Board
from .cost import Chip, Cost
from .engine import Engine, engine_shapes
from .link.pace import check_link
from .link.protocol import Description
from .ports import Ports, input_streams
from .shapes import CORES, CoreShape, of_width
from .wired import Wired
from .wired.cost import least_luts
from .wired.views import widths

_USABLE_SHARE = {"ice40": 0.88, "ecp5": 0.52}  # of a chip's LUTs: a fuller one does not route, or misses timing
_MHZ_PAST_LUTS = {10_000: 75.0, 24_000: 65.0}  # in a larger design, some signals have further to go
_WIDEST_UNASKED, _AMPLE_SHARE = 4, 1 / 3


class Choice(NamedTuple):
    shape: CoreShape
    ports: Ports
    cost: Cost
    """Of the whole design, with the board's link."""
    mhz: float

    @property
    def images_per_second(self) -> float:
        return self.mhz * 1e6 / self.ports.cycles_per_image


def room(chip: Chip) -> Cost:
    """What a design may use."""
    cells = chip.cells
    return Cost(int(cells.luts * _USABLE_SHARE[chip.family]), cells.block_rams, cells.bulk_rams)


def aimed_mhz(shape: CoreShape, chip: Chip, cost: Cost) -> float:
    """The clock that a core of this `cost` should meet."""
    return min([shape.mhz(chip), *(most for luts, most in _MHZ_PAST_LUTS.items() if cost.luts > luts)])


def slowest_mhz(chip: Chip) -> float:
    """That `aimed_mhz` gives for any core."""
    return min(Engine.mhz(chip), *_MHZ_PAST_LUTS.values())


@dataclass(frozen=True)
class Request:
    board: Board
    core: str = "auto"
    width: int | None = None
    link: str = "uart"
    min_rate: float | None = None
    max_luts: int | None = None
    """For the whole design, link and all, where that is less than the chip has room for."""

    def __post_init__(self) -> None:
        require(self.core in ("auto", *CORES), f"core is {self.core!r}; use auto, {' or '.join(CORES)}")
        check_link(self.link)
        require(self.width is None or self.width >= 1, f"width is {self.width}; use 1 or more")
        require(self.min_rate is None or self.min_rate > 0, f"the least rate is {self.min_rate}; use a number above 0")
        require(self.max_luts is None or self.max_luts >= 1, f"the most LUTs is {self.max_luts}; use 1 or more")

    @property
    def room(self) -> Cost:
        most = room(self.board.chip)
        return Cost(min(most.luts, self.max_luts or most.luts), most.block_rams, most.bulk_rams)

    @property
    def cores(self) -> tuple[str, ...]:
        """The two count their widths differently, so a width alone is the wired core's."""
        return (self.core,) if self.core != "auto" else CORES if self.width is None else ("wired",)

    def best(self, model: Composite) -> Choice | None:
        for core in self.cores:
            try:
                if chosen := self._best_wired(model) if core == "wired" else self._best_engine(model):
                    return chosen
            except ClausewrightError:  # past that core's limits; `refusal` gives the reason
                continue
        return None

    def candidates(self, model: Composite, core: str) -> Iterator[Choice]:
        """From the smallest, whether they fit or not."""
        chip, shapes = self.board.chip, list[CoreShape]()
        if core == "engine":
            ports = Ports(input_streams(model), model.classes, 16, 0, 0, loads_model=True)
            shapes += of_width(engine_shapes(model, chip, self.board.shell_cost(ports, self.link)), self.width)
        else:
            shapes += map(Wired, widths(model) if self.width is None else [self.width])
        for shape in shapes:
            ports, cost = shape.ports(model), shape.cost(model, chip)
            shell = self.board.shell_cost(ports, self.link) + self.board.further_cost(Description.of(ports, shape))
            yield Choice(shape, ports, cost + shell, aimed_mhz(shape, chip, cost))

    def has_room(self, choice: Choice) -> bool:
        return choice.cost.within(self.room)

    def is_quick(self, choice: Choice) -> bool:
        return choice.images_per_second >= (self.min_rate or 0)

    def _best_wired(self, model: Composite) -> Choice | None:
        """The narrowest that is quick enough. With no rate to reach, a wider one where there is ample room."""
        if least_luts(model) > self.room.luts:
            return None
        fitting = takewhile(self.has_room, self.candidates(model, "wired"))
        chosen = next(filter(self.is_quick, fitting), None)
        if chosen and not self.min_rate and self._is_ample(chosen):
            chosen = [chosen, *takewhile(self._is_ample, fitting)][-1]
        return chosen

    def _is_ample(self, choice: Choice) -> bool:
        return choice.shape.width <= _WIDEST_UNASKED and choice.cost.luts <= _AMPLE_SHARE * self.board.chip.cells.luts

    def _best_engine(self, model: Composite) -> Choice | None:
        suitable = [each for each in self.candidates(model, "engine") if self.has_room(each) and self.is_quick(each)]
        return max(suitable, key=lambda choice: choice.images_per_second, default=None)
