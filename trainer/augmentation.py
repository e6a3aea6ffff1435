"""How training images are varied, afresh in each epoch."""

from typing import Literal

import msgspec
import numpy as np

from clausewright.arrays import Integers, Shape
from clausewright.errors import require
from clausewright.limits import MAX_IMAGE_SIDE

from .randomness import uniform

PLACE_BITS = 12
GAIN_BITS = 8
_WARPED_SHARE = 2 / 3  # the rest stay as sharp as the images that the model will meet

Variations = Integers
"""A row for each varied image, in fixed point: the source image's index; the source row of the top left pixel, and
its steps down and right; the same three for the source column; then the gain and the offset of each value.
"""


class Augmentation(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Any of these may be "auto", which `choose_augmentation` settles on a validation split."""

    mirror: bool | Literal["auto"] = "auto"
    shift: int | Literal["auto"] = 0
    """The most pixels by which an image moves, each way."""
    light: float | Literal["auto"] = 0.0
    """The most by which contrast changes, as a fraction. Brightness changes by a quarter of that of the range."""
    warp: float | Literal["auto"] = 0.0
    """The most by which size and shape change, as a fraction. An image turns by twice that, in radians."""

    def __post_init__(self) -> None:
        for name, most in (("shift", MAX_IMAGE_SIDE), ("light", 1), ("warp", 0.5)):
            value = getattr(self, name)
            require(value == "auto" or 0 <= value <= most, f'{name} is {value}; use 0 to {most}, or "auto"')

    @property
    def undecided(self) -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name) == "auto"]

    def describe(self) -> str:
        parts = {
            "shift": f"shifts of up to {self.shift} pixel{'s' * (self.shift != 1)}",
            "light": "changes of light",
            "warp": "turns and stretches",
        }
        chosen = [text for name, text in parts.items() if getattr(self, name)]
        return ", ".join(["mirroring" if self.mirror else "no mirroring", *chosen])

    def draw(self, indices: Integers, shape: Shape, *seed: object) -> Variations:
        """A random variation of each of the images at `indices`."""
        random = uniform((11, len(indices)), *seed)
        zoom, turn, stretch, shear, down, right, gain, offset = 2 * random[:8] - 1
        warp, light = float(self.warp) * (random[8] < _WARPED_SHARE), float(self.light)
        side = np.where(random[9] < 0.5 * bool(self.mirror), -1, 1)
        steps = (
            (1 + warp * (zoom + stretch), side * warp * (2 * turn + shear)),
            (-2 * warp * turn, side * (1 + warp * (zoom - stretch))),
        )
        middle = (np.array(shape[:2]) - 1) / 2
        places = []
        for (by_row, by_column), centre, move in zip(steps, middle, (down, right), strict=True):
            moved = centre + np.floor((move + 1) * (int(self.shift) + 0.5)) - int(self.shift)
            places += [moved - by_row * middle[0] - by_column * middle[1], by_row, by_column]
        tones = [1 + light * gain, light * (64 * offset - 128 * gain) + 0.5]
        fixed = [*np.rint(np.ldexp(places, PLACE_BITS)), *np.rint(np.ldexp(tones, GAIN_BITS))]
        return np.stack([indices, *fixed], axis=1).astype(np.int32)


AUTOMATIC = Augmentation(shift="auto", light="auto", warp="auto")
UNCHANGED = Augmentation(mirror=False)

AugmentationLike = Augmentation | Literal["auto", "none"]


def as_augmentation(setting: AugmentationLike) -> Augmentation:
    return {"auto": AUTOMATIC, "none": UNCHANGED}[setting] if isinstance(setting, str) else setting


def mirrored(variations: Variations, width: int) -> Variations:
    """The mirror image of each."""
    flipped = variations.copy()
    flipped[:, [1, 4]] += (width - 1) * variations[:, [3, 6]]
    flipped[:, [3, 6]] *= -1
    return flipped
