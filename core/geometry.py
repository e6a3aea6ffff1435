"""A window on a view, and the order of the literals that it defines."""

import msgspec

from .arrays import Shape, describe_shape
from .errors import require
from .limits import MAX_IMAGE_SIDE, MAX_VIEW_BITS


class Geometry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The size of a view's bit planes and of the window that slides over them.

    The patch with top-left corner (y, x) has these features, in order: `y > t` for each t below
    `patch_rows − 1`; `x > t` for each t below `patch_columns − 1`; its bits by (row, column, plane).
    The literals are the features, then their negations. A flat machine's window is the whole view.
    """

    height: int
    width: int
    planes: int
    window_height: int
    window_width: int

    def __post_init__(self) -> None:
        view = f"{self.height}×{self.width}"
        window = f"{self.window_height}×{self.window_width}"
        require(
            min(self.shape) >= 1 and max(self.height, self.width) <= MAX_IMAGE_SIDE and self.view_bits <= MAX_VIEW_BITS,
            f"a view of {describe_shape(self.shape)} is outside the limits of {MAX_IMAGE_SIDE} a side "
            f"and {MAX_VIEW_BITS:,} bits; use smaller images or fewer planes",
        )
        require(min(self.window_height, self.window_width) >= 1, f"window {window} is empty; use 1×1 or more")
        require(
            min(self.patch_rows, self.patch_columns) >= 1,
            f"window {window} is larger than the {view} view; use {view} or less",
        )

    @property
    def shape(self) -> Shape:
        return self.height, self.width, self.planes

    @property
    def view_bits(self) -> int:
        return self.height * self.width * self.planes

    @property
    def patch_rows(self) -> int:
        return self.height - self.window_height + 1

    @property
    def patch_columns(self) -> int:
        return self.width - self.window_width + 1

    @property
    def position_features(self) -> int:
        return self.patch_rows + self.patch_columns - 2

    @property
    def pixel_features(self) -> int:
        return self.window_height * self.window_width * self.planes

    @property
    def features(self) -> int:
        return self.position_features + self.pixel_features

    @property
    def literals(self) -> int:
        return 2 * self.features
