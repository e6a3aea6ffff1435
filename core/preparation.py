"""How what a user or a device has becomes a model's images."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from .arrays import Shape, describe_shape
from .capture import Camera, Capture
from .errors import require


# MERGED table_layout: How the columns of a training table were used, so that later files are read alike.
class Column(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    number: int
    """From 1."""
    name: str = ""
    looks_like_labels: bool = False
    """Whether it held only names of classes, so that nothing but its name or place tells it from the labels."""

    def describe(self) -> str:
        return f"column {self.name!r}" if self.name else f"column {self.number}"


class TableLayout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The columns that it does not list held the readings, the pixels or the pictures' paths."""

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


Resize = Literal["crop", "stretch", "pad"]
ChannelOrder = Literal["rgb", "bgr"]
PixelRange = tuple[int, int]
"""The lowest and the highest value."""

_PROVENANCE = (
    "group_pattern",
    "class_level",
    "layout",
    "independent",
)  # how the data was read, with no bearing on any image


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

    def without_provenance(self) -> "Preparation":
        """Only what decides the images."""
        return msgspec.structs.replace(self, **dict.fromkeys(_PROVENANCE, UNSET))

    def describe_pixel_range(self) -> str:
        low, high = self.pixel_range or (0, (1 << 16) - 1)
        return f"a value v of over 8 bits becomes (v - {low}) * 256 / {high - low + 1}, rounded down, within 0 to 255"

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
