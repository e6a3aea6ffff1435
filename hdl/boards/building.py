"""From a model to a bitstream."""

import shutil
from pathlib import Path
from typing import Any

import msgspec

from clausewright import ClausewrightError, Composite
from clausewright.atomic import PathLike, atomic_files, work_folder
from clausewright.errors import require
from clausewright.export import fingerprint
from clausewright.export.readable_json import readable_json
from clausewright.process import Watchdog
from clausewright.protection import check_replaceable

from ..cost import Cost
from ..link.pace import baud_for
from .board import Board
from .catalogue import find_board
from .design import BoardDesign
from .flow import LOGS, SOURCES, Flow
from .pll import Pll, solve_pll
from .report import Build, Plan
from .routing import Routed, RoutingError, Say

FLASH_IMAGE = "flash.bin"
_PRODUCTS = ("bitstream.bin", "bitstream.bit", FLASH_IMAGE, "report.json", "report.txt")
_RETRY_SHARES = (1.0, 0.95)  # of the clock that the last routing allowed


def estimate(model: Composite, board: str | Board, **options: Any) -> Plan:
    """What `build` would try with these options, from the cost model alone."""
    design, cost = _design(model, find_board(board), **options)
    return _plan(design, cost, design.hz)


def build(
    model: Composite,
    board: str | Board,
    folder: PathLike,
    *,
    core: str = "auto",
    width: int | None = None,
    link: str = "uart",
    min_rate: float | None = None,
    max_luts: int | None = None,
    clock: float | None = None,
    baud: int | None = None,
    seed: int = 1,
    timeout: float | None = None,
    say: Say = lambda news: None,
) -> Build:
    """Writes a bitstream, its Verilog, the tools' logs and a report in `folder`.

    `clock` is in MHz; the PLL is set to it or just below. Without one, a design that misses timing is routed again
    at a slower clock. `timeout` limits the tools, in seconds. A build that fails leaves only its Verilog and logs,
    and raises `RoutingError` if it could not place, route or meet timing.
    """
    require(0 <= seed < 2**31, f"seed is {seed}; use 0 to {2**31 - 1}")
    board, watchdog, folder = find_board(board), Watchdog(timeout), Path(folder)
    design, cost = _design(
        model, board, core=core, width=width, link=link, min_rate=min_rate, max_luts=max_luts, clock=clock, baud=baud
    )
    check_replaceable(*(folder / name for name in build_files(board, flash_image=design.packet is not None)))
    with work_folder(folder) as work:
        flow = Flow(design, _pll(design.board, design.hz / 1e6), work, watchdog)
        try:
            say(f"Synthesising the {design.shape.kind} core, of about {cost.luts:,} LUTs.")
            flow.synthesise()
            routed = _close_timing(flow, design, seed, () if clock else _RETRY_SHARES, say)
            packed = flow.pack()
            products = {f"bitstream{packed.suffix}": packed.read_bytes()}
            if design.packet is not None:
                products[FLASH_IMAGE] = design.flash_image(packed.read_bytes())
        except ClausewrightError as error:
            _publish(work, folder, {})
            raise type(error)(f"{error} (the logs are in {folder})") from error
        report = Build(
            **msgspec.structs.asdict(_plan(design, cost, flow.pll.hz)),
            used=routed.cells,
            routed_mhz=round(routed.mhz, 2),
            seed=seed,
            model_id=f"{design.model_id:08x}",
            model_fingerprint=fingerprint(model),
            bitstream=next(iter(products)),
            flash_image=next(reversed(products)),
            programmer=design.board.programmer,
        )
        text = "".join(f"{line}\n" for line in report.summary()).encode()
        _publish(work, folder, products | {"report.json": readable_json(report), "report.txt": text})
    return report


def build_files(board: Board, flash_image: bool = True) -> list[str]:
    """The names that `build` writes. Only an engine has a `flash_image` apart from its bitstream."""
    others = (".lpf", ".bit") if board.chip.family == "ice40" else (".pcf", "bitstream.bin")
    names = [name for name in (*_PRODUCTS, *SOURCES, *LOGS) if not name.endswith(others)]
    return [name for name in names if flash_image or name != FLASH_IMAGE]


def _design(
    model: Composite,
    board: Board,
    *,
    link: str = "uart",
    clock: float | None = None,
    baud: int | None = None,
    **options: Any,
) -> tuple[BoardDesign, Cost]:
    """Makes every check that needs no tool."""
    from ..choice import choose  # it imports this package

    choice = choose(model, board, link=link, **options)
    hz = _pll(board, choice.mhz if clock is None else clock).hz
    design = BoardDesign(model, board, choice.shape, baud_for(link, baud), hz)
    design.check()
    return design, choice.cost


def _pll(board: Board, mhz: float) -> Pll:
    return solve_pll(board.chip, board.platform().default_clk_frequency, mhz)


def _close_timing(flow: Flow, design: BoardDesign, seed: int, shares: tuple[float, ...], say: Say) -> Routed:
    mhz = flow.pll.hz / 1e6
    say(f"Placing and routing, for {mhz:.5g} MHz.")
    routed = flow.route(seed, say)
    if routed.mhz >= mhz:
        return routed
    missed = f"timing is missed: the clock is {mhz:.5g} MHz, and the routed design allows {routed.mhz:.2f}"
    try:
        slower = _pll(design.board, routed.mhz * (shares[0] if shares else 1) - 0.01)
        design.check_clock(slower.hz)
    except ClausewrightError as error:
        raise RoutingError(f"{missed}, but {error}") from error
    if not shares:
        raise RoutingError(f"{missed}; use --clock {slower.hz / 1e6:.5g}, or try another --seed")
    say(f"T{missed[1:]}. Trying a slower clock.")
    flow.change_clock(slower)
    return _close_timing(flow, design, seed, shares[1:], say)


def _plan(design: BoardDesign, cost: Cost, hz: float) -> Plan:
    return Plan(
        board=design.board.name,
        chip=design.board.chip,
        core=design.shape.kind,
        width=design.shape.width,
        clauses=design.model.clause_count,
        estimate=cost,
        clock_mhz=hz / 1e6,
        cycles_per_image=design.ports.cycles_per_image,
        images_per_second=hz / design.ports.cycles_per_image,
        link=design.link,
        baud=design.baud,
        link_images_per_second=design.link_images_per_second(hz),
    )


def _publish(work: Path, folder: Path, products: dict[str, bytes]) -> None:
    """Nothing that an earlier build wrote stays, where it could be taken for this one's."""
    with atomic_files(folder, stale=(*_PRODUCTS, *SOURCES, *LOGS), costly=True) as staging:
        for name in (*SOURCES, *LOGS):
            if (work / name).exists():
                shutil.move(work / name, staging / name)
        for name, content in products.items():
            (staging / name).write_bytes(content)
