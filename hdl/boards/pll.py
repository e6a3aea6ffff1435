"""The dividers of each family's PLL, within the ranges of its data sheet."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from clausewright.errors import require

from ..cost import Chip

FASTEST_MHZ = {"ice40": 275, "ecp5": 400}
SLOWEST_MHZ = 16  # the iCE40's limit. A host's time-outs count on it, so it holds for the ECP5 too

_ROUNDING = 5e-3  # MHz, so that a clock that was printed can be asked for
_LEAST_COMPARED = 10e6  # at the phase detector, in both families
_ICE40_FILTER_LIMITS = (17e6, 26e6, 44e6, 66e6, 101e6)


@dataclass(frozen=True)
class Pll:
    hz: float
    margin: float
    """From its oscillator's frequency to the nearer end of the range."""
    parameters: dict[str, int]


def solve_pll(chip: Chip, reference_hz: float, mhz: float) -> Pll:
    """The fastest clock that the PLL can make and that is not above `mhz`."""
    solutions = (_ice40 if chip.family == "ice40" else _ecp5)(reference_hz)
    allowed = [each for each in solutions if SLOWEST_MHZ <= each.hz / 1e6 <= FASTEST_MHZ[chip.family]]
    require(allowed, f"the {chip.name}'s PLL cannot run from {reference_hz / 1e6:g} MHz; use a clock of 10 to 133 MHz")
    slowest = min(each.hz for each in allowed) / 1e6
    require(
        slowest <= mhz + _ROUNDING and mhz <= FASTEST_MHZ[chip.family],
        f"the {chip.name}'s PLL cannot make {mhz:.5g} MHz; use {slowest:.5g} to {FASTEST_MHZ[chip.family]}",
    )
    slow_enough = (each for each in allowed if each.hz / 1e6 <= mhz + _ROUNDING)
    return max(slow_enough, key=lambda each: (round(each.hz), each.margin))


def _ice40(reference_hz: float) -> Iterator[Pll]:
    for divr, divf, divq in product(range(16), range(128), range(1, 7)):
        compared = reference_hz / (divr + 1)
        oscillator = compared * (divf + 1)
        margin = min(oscillator - 533e6, 1066e6 - oscillator)
        if _LEAST_COMPARED <= compared <= reference_hz <= 133e6 and margin >= 0:
            filter_range = 1 + sum(compared >= limit for limit in _ICE40_FILTER_LIMITS)
            dividers = {"DIVR": divr, "DIVF": divf, "DIVQ": divq}
            yield Pll(oscillator / 2**divq, margin, dividers | {"FILTER_RANGE": filter_range})


def _ecp5(reference_hz: float) -> Iterator[Pll]:
    """CLKOP only closes the loop, so that CLKOS can be any fraction of the oscillator."""
    for clki, clkop, clkos in product(range(1, int(reference_hz / _LEAST_COMPARED) + 1), range(1, 81), range(1, 51)):
        oscillator = reference_hz / clki * clkop
        margin = min(oscillator - 400e6, 800e6 - oscillator)
        if reference_hz <= 400e6 and margin >= 0:
            dividers = {"CLKI_DIV": clki, "CLKFB_DIV": 1, "CLKOP_DIV": clkop, "CLKOS_DIV": clkos}
            yield Pll(oscillator / clkos, margin, dividers | {"CLKOP_CPHASE": clkop - 1, "CLKOS_CPHASE": clkos - 1})
