"""A model's preprocessing settings: how pictures, frames and tables become its images."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from .arrays import Shape, describe_shape
from .capture import Camera, Readings, StoredCapture
from .capture.camera import Crop, Resize, centre_crop, check_distortion, parse_camera, same_proportions
from .errors import require

ChannelOrder = Literal["rgb", "bgr"]
PixelRange = tuple[int, int]
"""The lowest and the highest value."""

# These fields say how the data was read, and have no bearing on any image.
_PROVENANCE = ("group_pattern", "class_level", "layout", "independent")


class Column(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A column of the training table."""

    number: int
    """From 1."""
    name: str = ""
    looks_like_labels: bool = False
    """Whether it held only names of classes, so that nothing but its name or place tells it from the labels."""

    def describe(self) -> str:
        return f"column {self.name!r}" if self.name else f"column {self.number}"


class TableLayout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How the columns of a training table were used, so that later files are read alike.

    The columns that it does not list held the readings, the pixels or the pictures' paths.
    """

    width: int
    label: Column | None = None
    """An array has none."""
    group: Column | None = None
    split: Column | None = None
    left_out: tuple[Column, ...] = ()

    def __post_init__(self) -> None:
        numbers = [column.number for column in (self.label, *self.extras) if column]
        require(
            len(set(numbers)) == len(numbers) and all(1 <= number <= self.width for number in numbers),
            f"a table's columns must each be listed once, by a number from 1 to {self.width}",
        )

    @property
    def extras(self) -> tuple[Column, ...]:
        """Those that a later file may lack, besides the labels."""
        return tuple(column for column in (self.group, self.split, *self.left_out) if column)

    @property
    def is_plain(self) -> bool:
        """Whether a later file is read alike without it."""
        return not self.extras and (self.label is None or self.label.name.lower() == "label")

    def describe(self) -> str:
        uses = {"labels": self.label, "groups": self.group, "splits": self.split}
        parts = [f"{use} from {column.describe()}" for use, column in uses.items() if column]
        if self.left_out:
            parts.append("without " + ", ".join(column.describe() for column in self.left_out))
        return "; ".join(parts)


class Preparation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How data becomes images. A split and a model both hold it, so that `predict` treats a file as training did."""

    resize: Resize = "crop"
    """What is done to a picture of other proportions than the image's."""
    channel_order: ChannelOrder = "rgb"
    """Of a colour image. Pictures are put in this order, and arrays are taken to be in it."""
    capture: StoredCapture | None = None
    """What a device is fed, if not the image itself."""
    resized_from: Shape | None = None
    """The shape of the arrays that training resized or made grey. Arrays of any other shape are refused."""
    # A field that is UNSET is not written, so it changes neither a file nor the name of a checkpoint.
    pixel_range: PixelRange | UnsetType = UNSET
    """The values of a picture of more than 8 bits that become 0 to 255. Without it, the high 8 of 16 bits are kept."""
    group_pattern: str | UnsetType = UNSET
    """The regular expression that found each picture's group in its file name."""
    class_level: int | UnsetType = UNSET
    """The level of folders that named the classes, from 1, if the user chose it."""
    layout: TableLayout | UnsetType = UNSET
    """Of the training table, unless it had only a column called `label` and those that were learned from."""
    independent: bool | UnsetType = UNSET
    """If set, images that look alike and rows that follow each other were not taken to be related."""

    def __post_init__(self) -> None:
        require(self.resize in ("crop", "stretch", "pad"), f"resize is {self.resize!r}; use crop, stretch or pad")
        require(self.channel_order in ("rgb", "bgr"), f"the channel order is {self.channel_order!r}; use rgb or bgr")
        low, high = self.pixel_range or (0, 1)
        require(0 <= low < high < 1 << 16, f"the pixel range is {low} to {high}; use rising values of 16 bits")

    @property
    def camera(self) -> Camera | None:
        """The capture, if it is a camera."""
        return self.capture if isinstance(self.capture, Camera) else None

    @property
    def readings(self) -> Readings | None:
        """The capture, if the images stand for a table's rows."""
        return self.capture if isinstance(self.capture, Readings) else None

    def without_provenance(self) -> "Preparation":
        """Returns only what decides the images."""
        return msgspec.structs.replace(self, **dict.fromkeys(_PROVENANCE, UNSET))

    def describe_pixel_range(self) -> str:
        low, high = self.pixel_range or (0, (1 << 16) - 1)
        return f"a value v of over 8 bits becomes (v - {low}) * 256 / {high - low + 1}, rounded down, within 0 to 255"

    def check_makes(self, image_shape: Shape) -> None:
        """Refuses a capture that does not make images of this shape."""
        if (capture := self.capture) is None:
            return
        require(
            capture.image_shape == image_shape,
            f"the input ({capture.describe()}) makes images of {describe_shape(capture.image_shape)}, "
            f"and not of {describe_shape(image_shape)}",
        )
        if (camera := self.camera) and camera.input_shape == image_shape:
            require(
                camera.format.startswith(camera.colours),
                f"{camera.format} frames of the images' own size could not be told from {camera.colours} images; "
                "use the camera's channel order",
            )

    def camera_for(self, image_shape: Shape, camera: str, crop: Crop | None) -> Camera:
        """Returns a camera that shows the field of view of the training pictures, or else all of `crop`."""
        size, channels, resize = image_shape[:2], image_shape[2], self.resize
        require(channels in (1, 3), f"a camera gives grey or colour, but the model takes {channels} channels")
        width, height, _ = parse_camera(camera)
        frame, pictures = (height, width), (self.resized_from or size)[:2]
        if crop is None and (before := self.camera):
            pictures = before.input_shape[:2]
            if before.crop != centre_crop(pictures, size if resize == "crop" else pictures):
                require(
                    same_proportions(frame, pictures),
                    f"the model takes {before.describe()}, and {width}x{height} frames have other proportions; "
                    "give the --crop that shows the same scene",
                )
                crop = before.crop_in(frame)
        made = Camera.of(camera, size, "grey" if channels == 1 else self.channel_order, crop, resize)
        if crop is None:
            check_distortion(resize, frame, pictures)
        return made
