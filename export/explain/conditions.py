"""A literal as a reader meets it: a few words, and a symbol or a colour."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_TOWARDS = (
    "to the right",
    "to the lower right",
    "below",
    "to the lower left",
    "to the left",
    "to the upper left",
    "above",
    "to the upper right",
)
_ACROSS = ("vertical", "rising diagonal", "horizontal", "falling diagonal")
_TINT = 50

Strength = tuple[int, int] | None
"""Which of how many levels something must reach, from the faintest; None if there is only one."""


class Condition(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str
    wanted: bool
    """Whether the symbol's shape must be there, or must not."""
    symbol: str = "tone"
    """One of those in drawing.js. A tone has none, and colours its cell."""
    strength: Strength = None
    angle: int = 0
    """In degrees, clockwise from the right: towards an edge's first ink, or across a line."""
    inks: tuple[str, ...] = ()
    push: tuple[int, ...] = ()
    """What a tone adds to a mid grey's red, green and blue."""


Pair = tuple[Condition, Condition]
"""For a plane's bit being 1, and being 0."""


class Hue(NamedTuple):
    """A direction in colour, with the words and inks for its two ends."""

    quantity: str
    comparatives: tuple[str, str]
    adjectives: tuple[str, str]
    inks: tuple[str, str]
    rgb: tuple[int, int, int]

    def opposite(self) -> "Hue":
        red, green, blue = self.rgb
        ends = self.comparatives[::-1], self.adjectives[::-1], self.inks[::-1]
        return Hue(self.quantity, *ends, (-red, -green, -blue))


BRIGHTNESS = Hue("Brightness", ("brighter", "darker"), ("light", "dark"), ("#fff", "#222"), (1, 1, 1))
_OPPONENTS = (
    Hue("", ("redder", "bluer"), ("red", "blue"), ("#ff9a4d", "#2463c9"), (1, 0, -1)),
    Hue("", ("greener", "pinker"), ("green", "pink"), ("#7ddc6a", "#a82a96"), (-1, 2, -1)),
)
_PRIMARIES = (("red", "#ff6b5e", (1, 0, 0)), ("green", "#5fdc6a", (0, 1, 0)), ("blue", "#6ba8ff", (0, 0, 1)))


def channel_hues(channels: int, reversed_colours: bool) -> list[Hue]:
    if channels == 1:
        return [BRIGHTNESS]
    named = _PRIMARIES[:: -1 if reversed_colours else 1] if channels >= 3 else ()
    others = [(f"channel {number}", "#fff", (1, 1, 1)) for number in range(len(named), channels)]
    return [
        Hue(name.capitalize(), (f"more {name}", f"less {name}"), (name, f"low-{name}"), (ink, "#222"), rgb)
        for name, ink, rgb in (*named, *others)
    ]


def find_hue(weights: Floats, hues: list[Hue]) -> tuple[Hue, int] | None:
    """The hue that these weights of the channels measure, and 1, or −1 if they measure its opposite."""
    used = np.flatnonzero(np.abs(weights) > 1e-9)
    if len(used) == 1:
        return hues[used[0]], int(np.sign(weights[used[0]]))
    if len(hues) >= 3 and used.max() < 3:
        rgb = weights[:3] @ [hue.rgb for hue in hues[:3]]
        if len(used) == 3 and abs(np.sign(rgb).sum()) == 3:
            return BRIGHTNESS, int(np.sign(rgb[0]))
        for hue in _OPPONENTS:
            if math.isclose(abs(cosine := rgb @ hue.rgb / np.linalg.norm(rgb) / np.linalg.norm(hue.rgb)), 1):
                return hue, round(cosine)
    return None


def tone(hue: Hue, level: float, alone: bool, words: str | None = None) -> Pair:
    """A cell is painted halfway through the values that it allows, or fully on or off if the level is `alone`."""
    pushes = (127, -128) if alone else (level / 2, level / 2 - 128)
    on, off = (
        Condition(f"{hue.quantity} {sign} {words or f'{level:.4g}'}", wanted, push=_scaled(hue, push))
        for sign, wanted, push in zip("≥<", (True, False), pushes, strict=True)
    )
    return on, off


def tint(hue: Hue, strength: Strength) -> Pair:
    name, size = hue.adjectives[0], _TINT / max(map(abs, hue.rgb))
    return (
        Condition(f"A {name} tint", True, strength=strength, push=_scaled(hue, size)),
        Condition(f"No {name} tint", False, strength=strength, push=_scaled(hue, -size / 3)),
    )


def edge(hue: Hue, angle: float, either: bool, strength: Strength) -> Pair:
    eighth = round(angle / 45) % 8
    if either:
        return shape(f"{_ACROSS[eighth % 4]} edge{_in(hue, either)}", "boundary", strength, angle, hue.inks)
    return shape(f"edge, {hue.comparatives[0]} {_TOWARDS[eighth]}", "edge", strength, angle, hue.inks)


def line_or_spot(hue: Hue, moments: Floats, either: bool, strength: Strength) -> Pair | None:
    yy, xy, xx = moments.tolist()
    if not (total := xx + yy):
        return None
    # A filter that subtracts the neighbours has negative second moments, and finds the light end.
    sign, hue = (-1, hue) if total < 0 else (1, hue.opposite())
    adjective = "" if either else f"{hue.adjectives[0]} "
    lopsided = math.hypot(xx - yy, 2 * xy) / abs(total)
    if lopsided < 0.5:
        return shape(f"{adjective}spot{_in(hue, either)}", "spot", strength, inks=hue.inks)
    angle = math.degrees(math.atan2(sign * 2 * xy, sign * (xx - yy))) / 2
    name = f"{adjective}{_ACROSS[round(angle / 45) % 4]} line{_in(hue, either)}"
    return shape(name, "stripes" if either else "line", strength, angle, hue.inks) if lopsided < 1.5 else None


def shape(
    name: str, symbol: str, strength: Strength = None, angle: float = 0, inks: tuple[str, str] = BRIGHTNESS.inks
) -> Pair:
    article = "An" if name[0] in "aeiou" else "A"
    return (
        Condition(f"{article} {name}", True, symbol, strength, round(angle), inks),
        Condition(f"No {name}", False, symbol, strength, round(angle), inks),
    )


def unnamed(plane: int) -> Pair:
    inks = f"hsl({plane * 137 % 360} 70% 55%)", "#fff"
    return (
        Condition(f"Plane {plane} is on", True, "spot", inks=inks),
        Condition(f"Plane {plane} is off", False, "spot", inks=inks),
    )


def _in(hue: Hue, either: bool) -> str:
    """Names the hue of a shape that may have either sign, and so has no adjective."""
    return f" in {hue.quantity.lower() or 'colour'}" if either and hue.quantity != BRIGHTNESS.quantity else ""


def _scaled(hue: Hue, size: float) -> tuple[int, ...]:
    return tuple(round(size * part) for part in hue.rgb)
