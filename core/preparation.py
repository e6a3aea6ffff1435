"""How what a user or a device has becomes a model's images."""

from typing import Literal

import msgspec

from .arrays import Shape, describe_shape
from .capture import Camera, Capture
from .errors import require

Resize = Literal["crop", "stretch", "pad"]
ChannelOrder = Literal["rgb", "bgr"]


class Preparation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Training data and the model both hold it, so that `predict` treats a file as training did."""

    resize: Resize = "crop"
    """What is done to a picture of other proportions than the image's."""
    channel_order: ChannelOrder = "rgb"
    """Of a colour image. Pictures are put in this order, and arrays are taken to be in it."""
    capture: Capture | None = None
    """What a device is fed, if not the image itself."""
    resized_from: Shape | None = None
    """The shape of the arrays that training resized or made grey. Arrays of any other shape are refused."""

    def __post_init__(self) -> None:
        require(self.resize in ("crop", "stretch", "pad"), f"resize is {self.resize!r}; use crop, stretch or pad")
        require(self.channel_order in ("rgb", "bgr"), f"the channel order is {self.channel_order!r}; use rgb or bgr")

    def check_makes(self, image_shape: Shape) -> None:
        if (capture := self.capture) is None:
            return
        require(
            capture.image_shape == image_shape,
            f"the input ({capture.describe()}) makes images of {describe_shape(capture.image_shape)}, "
            f"and not of {describe_shape(image_shape)}",
        )
        if isinstance(capture, Camera) and capture.input_shape == image_shape:
            require(
                capture.format.startswith(capture.colours),
                f"{capture.format} frames of the images' own size could not be told from {capture.colours} images; "
                "use the camera's channel order",
            )
