"""Pixels of only 0 and 1 may mean black and white, or two shades of black. A model's views show which it can use."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Images
from .errors import require

if TYPE_CHECKING:
    from .composite import Composite

_SAMPLE = 16
_DIM = 32  # above all of a data set that runs from 0 to 16


def check_brightness(given: NDArray[Any], images: Images, model: "Composite") -> None:
    """Refuses `images` if they came from `given` numbers of 0 and 1 on another scale than the model's."""
    if model.capture or given.dtype.kind == "b" or given.max(initial=0) != 1:
        return
    if given.dtype.kind == "f" and not np.array_equal(given, given.round()):
        return
    lit = (images[np.argsort(-np.count_nonzero(images, axis=(1, 2, 3)))[:_SAMPLE]] > 0).astype(np.uint8)

    def share_telling(low: int, high: int) -> float:
        views = [specialist.view for specialist in model.specialists]
        return sum(not np.array_equal(view.planes(lit * low), view.planes(lit * high)) for view in views) / len(views)

    if given.dtype.kind == "f":
        require(
            share_telling(_DIM, 255) >= 0.5 or not share_telling(1, 255),
            "the floats are all 0 or 1, and to this model 1 may be white or nearly black; "
            "give Booleans for white, or integers",
        )
    else:
        require(
            share_telling(0, 1) >= 0.5,
            "the pixels are all 0 or 1, which the model cannot tell from black; multiply by 255, or give Booleans",
        )
