"""The clock and the reset, and all else in a design that depends on the clock's frequency."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, Const, Instance, Module, ResetSignal, Signal
from amaranth.build import Platform
from amaranth.lib import io, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import Out
from amaranth.utils import ceil_log2

from ..cost import Chip
from .pll import Pll

_START_SECONDS = 15e-6  # an iCE40's block RAMs read as zero for its first 3 µs
_ICE40_PLL_PADS = {"SG48": "35", "UWG30": "B3"}  # a clock on this pin reaches the PLL only directly
_ECP5_LOOP_FILTER = {"ICP_CURRENT": "12", "LPF_RESISTOR": "8", "MFG_ENABLE_FILTEROPAMP": "1", "MFG_GMCREF_SEL": "2"}


class Clocking(wiring.Component):
    """Drives the `sync` domain, which is in reset until the PLL has been locked for a while, and gives a UART's `step`.

    Each bit of `step` is a LUT of its own, so another clock needs only other `settings`, and no new synthesis.
    `hz` is the fastest clock that it may be set to.
    """

    def __init__(self, chip: Chip, pll: Pll, step: Const, hz: float) -> None:
        self._ice40, self._pll, self._step, self._hz = chip.family == "ice40", pll, step, hz
        super().__init__({"step": Out(len(step))})

    @property
    def settings(self) -> dict[str, dict[str, int]]:
        """The parameters of its cells, by name."""
        table = "LUT_INIT" if self._ice40 else "INIT"
        luts = {f"step_{bit}": {table: 0xFFFF * (self._step.value >> bit & 1)} for bit in range(len(self._step))}
        return {"pll": self._pll.parameters, **luts}

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.domains.start = ClockDomain(reset_less=True, local=True)
        clock, lock, locked = Signal(), Signal(), Signal()
        m.d.comb += [ClockSignal("start").eq(clock), ClockSignal().eq(clock)]
        settings = {cell: {f"p_{name}": value for name, value in own.items()} for cell, own in self.settings.items()}
        port = platform.request(platform.default_clk, dir="-")
        make_pll = _ice40_pll if self._ice40 else _ecp5_pll
        m.submodules.pll = make_pll(m, platform, port, clock, o_LOCK=lock, **settings.pop("pll"))
        for bit, (name, table) in zip(self.step, settings.items(), strict=True):
            kind, inputs, output = ("SB_LUT4", ("I0", "I1", "I2", "I3"), "O") if self._ice40 else ("LUT4", "ABCD", "Z")
            pins = {f"i_{pin}": Const(0) for pin in inputs} | {f"o_{output}": bit}
            m.submodules[name] = Instance(kind, a_keep=1, **{key: Const(v, 16) for key, v in table.items()}, **pins)

        m.submodules.synchroniser = FFSynchronizer(lock, locked, o_domain="start")
        age, reset = Signal(ceil_log2(int(_START_SECONDS * self._hz)) + 1), Signal(init=1)
        with m.If(~locked):
            m.d.start += age.eq(0)
        with m.Elif(~age[-1]):
            m.d.start += age.eq(age + 1)
        m.d.start += reset.eq(~age[-1])
        m.d.comb += ResetSignal().eq(reset)
        return m


def _ice40_pll(m: Module, platform: Platform, port: io.PortLike, clock: Signal, **rest: Any) -> Instance:
    rest |= {"p_FEEDBACK_PATH": "SIMPLE", "i_RESETB": Const(1), "i_BYPASS": Const(0), "o_PLLOUTGLOBAL": clock}
    if isinstance(port, io.SingleEndedPort) and port.io.metadata[0].name == _ICE40_PLL_PADS.get(platform.package):
        return Instance("SB_PLL40_PAD", i_PACKAGEPIN=port.io, **rest)
    m.submodules.reference = reference = io.Buffer("i", port)
    return Instance("SB_PLL40_CORE", i_REFERENCECLK=reference.i, **rest)


def _ecp5_pll(m: Module, platform: Platform, port: io.PortLike, clock: Signal, **rest: Any) -> Instance:
    m.submodules.reference = reference = io.Buffer("i", port)
    feedback = Signal()
    rest |= {f"a_{name}": value for name, value in _ECP5_LOOP_FILTER.items()}
    rest |= {f"i_{name}": Const(0) for name in ("RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP")}
    rest |= {f"i_{name}": Const(1) for name in ("PHASEDIR", "PHASESTEP", "PHASELOADREG")}
    rest |= {"p_FEEDBK_PATH": "CLKOP", "p_CLKOP_ENABLE": "ENABLED", "p_CLKOS_ENABLE": "ENABLED"}
    return Instance("EHXPLLL", i_CLKI=reference.i, i_CLKFB=feedback, o_CLKOP=feedback, o_CLKOS=clock, **rest)
