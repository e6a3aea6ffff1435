"""The top of a board's design: the clock, the pins, and the shell around the core."""

from typing import Any

from amaranth import ClockDomain, Const, Elaboratable, Instance, Module, Signal, Value
from amaranth.build import Platform, ResourceError
from amaranth.lib import io

from clausewright import ClausewrightError
from clausewright.errors import require

from ..link.shell import Shell
from .board import FLASH_RESOURCES, TIED_HIGH, Board, find_resource
from .clocking import Clocking

CLOCKING = "clocking"

_DIRECTIONS = {
    "uart": {"rx": "i", "tx": "o"},
    "spi": {"cs": "i", "clk": "i", "copi": "i", "cipo": "o"},
    "flash": {"cs": "o", "clk": "o", "copi": "o", "cipo": "i"},
}


def check_pins(board: Board, link: str, needs_flash: bool) -> None:
    platform = board.platform()
    used = [platform.default_clk]
    needs: dict[str, tuple[tuple[str, ...], str]] = {link: ((link,), f"the {link.upper()} link")}
    if needs_flash:
        needs["flash"] = (FLASH_RESOURCES, "an engine's model")
    for kind, (names, purpose) in needs.items():
        wanted, resource = dict(_DIRECTIONS[kind]), find_resource(platform, *names)
        if kind == "flash" and board.chip.family == "ecp5":
            del wanted["clk"]
        found = {getattr(each, "name", None): each for each in (resource.ios if resource else ())}
        listed = ", ".join(f"{name} ({'in' if way == 'i' else 'out'})" for name, way in wanted.items())
        require(
            all(name in found and way in found[name].ios[0].dir for name, way in wanted.items()),
            f"{purpose} needs a resource {names[0]!r}, number 0, with the pins {listed}; add one to {board.name}",
        )
        used.append(resource.name)
    try:
        for name in used:
            platform.request(name, dir="-")
    except (ResourceError, NameError) as error:  # Amaranth's for a pin that is used twice, or on no connector
        raise ClausewrightError(f"the pins of {board.name} cannot be used: {error}; change its resources") from error


class Top(Elaboratable):
    def __init__(self, link: str, shell: Shell, clocking: Clocking) -> None:
        self._link, self._shell, self._clocking = link, shell, clocking

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.submodules[CLOCKING] = self._clocking
        m.submodules.shell = shell = self._shell
        pins = platform.request(self._link, dir="-")
        if self._link == "uart":
            m.d.comb += [shell.step.eq(self._clocking.step), shell.rx.eq(_read(m, "rx", pins.rx))]
            _drive(m, "tx", pins.tx, shell.tx)
        else:
            m.d.comb += [shell.cs.eq(_read(m, "cs", pins.cs)), shell.sck.eq(_read(m, "sck", pins.clk))]
            m.d.comb += shell.copi.eq(_read(m, "copi", pins.copi))
            _drive(m, "cipo", pins.cipo, shell.cipo, enable=shell.cs)  # others may share the bus
        if find_resource(platform, TIED_HIGH):
            _drive(m, TIED_HIGH, platform.request(TIED_HIGH, dir="-"), Const(-1))
        if shell.core.ports.loads_model:
            self._connect_flash(m, platform.request(find_resource(platform, *FLASH_RESOURCES).name, dir="-"))
        return m

    def _connect_flash(self, m: Module, pins: Any) -> None:
        flash = self._shell.flash
        _drive(m, "flash_cs", pins.cs, flash.cs)
        _drive(m, "flash_copi", pins.copi, flash.copi)
        m.d.comb += flash.cipo.eq(_read(m, "flash_cipo", pins.cipo))
        if hasattr(pins, "clk"):
            _drive(m, "flash_sck", pins.clk, flash.sck)
        else:  # the ECP5's configuration clock is no ordinary pin
            m.submodules.flash_sck = Instance("USRMCLK", i_USRMCLKI=flash.sck, i_USRMCLKTS=Const(0))
        for name in ("wp", "hold"):
            if hasattr(pins, name):
                _drive(m, f"flash_{name}", getattr(pins, name), Const(0))


def _read(m: Module, name: str, port: io.PortLike) -> Signal:
    m.submodules[f"{name}_pin"] = buffer = io.Buffer("i", port)
    return buffer.i


def _drive(m: Module, name: str, port: io.PortLike, value: Value, enable: Value | bool = True) -> None:
    m.submodules[f"{name}_pin"] = buffer = io.Buffer("o", port)
    m.d.comb += [buffer.o.eq(value), buffer.oe.eq(enable)]
