"""Boards by name: the built-in ones, and a user's own platform class."""

import pkgutil
import runpy
from typing import Any

from amaranth.build import Platform

from clausewright import ClausewrightError
from clausewright.errors import require

from ..cost import ECP5_25F, ECP5_85F, UP5K, Chip, Cost
from .board import Board, find_resource
from .platforms import IceBreaker, Ulx3s25F, Ulx3s85F, Upduino

_ICEPROG = ("iceprog",)
_ULX3S_LOADER = ("openFPGALoader", "--board", "ulx3s", "--write-flash")

_BUILT_IN: dict[str, tuple[type[Platform], tuple[str, ...]]] = {
    "icebreaker": (IceBreaker, _ICEPROG),
    "upduino": (Upduino, _ICEPROG),
    "ulx3s-25f": (Ulx3s25F, _ULX3S_LOADER),
    "ulx3s-85f": (Ulx3s85F, _ULX3S_LOADER),
}
BOARD_NAMES = tuple(_BUILT_IN)

# Each device's chip, and the model's offset in the flash.
_ECP5_SIZES = {
    "25F": (ECP5_25F, 0x0C0000),
    "45F": (Chip("ECP5 45F", "ecp5", Cost(43848, 108)), 0x140000),
    "85F": (ECP5_85F, 0x280000),
}
_DEVICES = {
    "iCE40UP5K": (UP5K, 0x020000),
    **{f"{kind}-{size}": facts for size, facts in _ECP5_SIZES.items() for kind in ("LFE5U", "LFE5UM", "LFE5UM5G")},
}


def find_board(name: str | Board) -> Board:
    """One of `BOARD_NAMES`, or a platform class as `module:Class` or `file.py:Class`."""
    if isinstance(name, Board):
        return name
    if ":" in name:
        return _own_board(name)
    key = name.lower()
    require(key != "ulx3s", "a ULX3S comes with chips whose bitstreams differ; name ulx3s-25f or ulx3s-85f")
    require(
        key in _BUILT_IN,
        f"there is no board {name!r}; use one of {', '.join(BOARD_NAMES)}, or a platform class as file.py:Class",
    )
    platform, programmer = _BUILT_IN[key]
    chip, offset = _DEVICES[platform.device]
    return Board(key, chip, platform, offset, programmer)


def _own_board(name: str) -> Board:
    try:
        made = _import_class(name)
        require(isinstance(made, type) and issubclass(made, Platform), "it is not a subclass of an Amaranth platform")
        platform = made()
    except Exception as error:  # the user's module may raise anything
        cause = " ".join(str(error).splitlines()) or type(error).__name__
        raise ClausewrightError(f"cannot use the board {name!r}: {cause}; see docs/boards.md") from error
    title, device = made.__name__, getattr(platform, "device", None)
    require(
        device in _DEVICES,
        f"the device of {title} is {device!r}; it must be an iCE40UP5K, or an ECP5 of {', '.join(_ECP5_SIZES)}",
    )
    clock = find_resource(platform, platform.default_clk)
    require(
        clock is not None and clock.clock is not None,
        f"default_clk of {title} is {platform.default_clk!r}; it must name a resource with a pin and a Clock, "
        "as a chip's own oscillator is too loose for a link",
    )
    chip, offset = _DEVICES[str(device)]
    return Board(title, chip, made, offset, tuple(getattr(platform, "programmer", ())))


def _import_class(name: str) -> Any:
    place, _, attribute = name.rpartition(":")
    if not place.endswith(".py"):
        return pkgutil.resolve_name(name)
    names = runpy.run_path(place)
    require(attribute in names, f"{place} defines no {attribute}")
    return names[attribute]
