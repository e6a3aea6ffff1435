"""How the caller wants data read."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..capture import Camera
from ..errors import require
from ..images import check_image_shape
from ..parallel import Progress, no_progress
from ..preparation import ChannelOrder, Preparation, Resize

if TYPE_CHECKING:
    from ..composite import Composite
    from ..console import Console

IMAGE_OPTIONS = ("size", "resize", "grey", "channel_order", "camera", "crop")
COLUMN_OPTIONS = ("label_column", "ignore_columns", "keep_columns", "group_column")


@dataclass(frozen=True)
class Options:
    """`load_dataset` describes them."""

    like: "Composite | None" = None
    size: tuple[int, int] | None = None
    resize: Resize | None = None
    grey: bool | None = None
    channel_order: ChannelOrder | None = None
    camera: str | Camera | None = None
    crop: tuple[int, int, int, int] | None = None
    table: bool | None = None
    label_column: str | None = None
    ignore_columns: Sequence[str] | None = None
    keep_columns: Sequence[str] | None = None
    group_column: str | None = None
    group_pattern: str | None = None
    independent: bool | None = None
    console: "Console | None" = None

    def __post_init__(self) -> None:
        for name in COLUMN_OPTIONS:  # a caller may give a number, or one name in place of a list
            if (given := getattr(self, name)) is not None:
                names = tuple(map(str, [given] if isinstance(given, str | int) else given))
                object.__setattr__(self, name, names if name.endswith("s") else str(given))
        if self.size is not None:
            require(len(self.size) == 2, f"the size is {self.size}; give (height, width)")
            check_image_shape((*self.size, 1))
        if self.like:
            self.refuse((*IMAGE_OPTIONS, "table"), "the model decides how its data is prepared")
        if self.table:
            self.refuse(IMAGE_OPTIONS, "a table holds no images")
        if isinstance(self.camera, Camera):
            self.refuse(("size", "grey", "channel_order", "crop"), "a Camera has its own")
        if self.camera is None:
            self.refuse(("crop",), "it is a part of a camera's frame, and no --camera is given")

    def preparation(self) -> Preparation:
        camera, order = self.camera, self.channel_order
        if isinstance(camera, str):
            colours = "grey" if self.grey else order or ("rgb" if self.grey is False else None)
            camera = Camera.of(camera, self.size or (32, 32), colours, self.crop, self.resize or "crop")
        is_bgr = camera is not None and camera.colours == "bgr"
        preparation = Preparation(self.resize or "crop", order or ("bgr" if is_bgr else "rgb"), camera)
        if camera:
            preparation.check_makes(camera.image_shape)
        return preparation

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """Stops at an option that would have no effect."""
        for name in names:
            flag = "colour" if (name, self.grey) == ("grey", False) else name.replace("_", "-").removesuffix("s")
            require(getattr(self, name) is None, f"--{flag} does not apply, since {reason}; leave it out")

    def say(self, message: str) -> None:
        if self.console is not None:
            self.console.say(message)

    def bar(self, images: int) -> AbstractContextManager[Progress]:
        return nullcontext(no_progress) if self.console is None else self.console.bar("Reading", images)
