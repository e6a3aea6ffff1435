"""A row of numbers, such as sensors give, becomes an image: each byte counts the levels that a reading reaches."""

from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Bytes, Images, Integers, Shape
from ..errors import ClausewrightError, require
from ..limits import MAX_FEATURES, MAX_IMAGE_SIDE
from ..parallel import batches

NumberFormat = Literal["int16", "int32", "float32"]
NUMBER_FORMATS: tuple[NumberFormat, ...] = get_args(NumberFormat)

MAX_LEVELS = 255
_INFINITY = 0x7F800000  # its key, and inverted that of −∞. The keys beyond them are those of NaNs
_ROW = 32  # readings, so that a row of a plane is one word
_COMPARISONS = 1 << 19  # at a time, so that their results stay in the cache


def order_keys(values: NDArray[Any]) -> Integers:
    """Integers that compare as the readings do. A float's key is its bits, with all but the sign flipped if it is set.

    Applied to a key's bits, it gives the float's back.
    """
    if values.dtype.kind != "f":
        return values.astype(np.int32)
    bits = values.astype(np.float32).view(np.int32)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


class Readings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind", tag="readings", dict=True):
    """The capture of a table's rows. Each feature becomes a byte that counts the levels which its reading reaches.

    A device takes the readings in order, little-endian, and then any more that fill up the image's last row.
    """

    format: NumberFormat
    levels: tuple[tuple[int, ...], ...]
    """For each feature, rising `order_keys`. Its byte is the number of them that are at most the reading's."""
    names: tuple[str, ...] = ()
    """One for each feature, or none."""

    def __post_init__(self) -> None:
        require(self.format in NUMBER_FORMATS, f"readings cannot be {self.format!r}; use float32, int16 or int32")
        require(1 <= self.features <= MAX_FEATURES, f"there are {self.features:,} features; use 1 to {MAX_FEATURES:,}")
        require(
            len(self.names) in (0, self.features), f"there are {len(self.names)} names for {self.features} features"
        )
        limit = 1 << 8 * self.dtype.itemsize - 1
        for levels in self.levels:
            require(
                len(levels) <= MAX_LEVELS and all(low < high for low, high in pairwise((-limit, *levels, limit))),
                f"a feature needs at most {MAX_LEVELS} rising levels, each within {self.format} and above its least",
            )

    @property
    def features(self) -> int:
        return len(self.levels)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.format).newbyteorder("<")

    @property
    def floats(self) -> bool:
        """Whether a reading can be NaN."""
        return self.format == "float32"

    @cached_property
    def image_shape(self) -> Shape:
        """Rows that the features fill exactly, if there are such of half a word or more."""
        widest = max(min(_ROW, self.features), -(-self.features // MAX_IMAGE_SIDE))
        exact = (
            w for w in range(widest, widest // 2, -1) if self.features % w == 0 and self.features <= w * MAX_IMAGE_SIDE
        )
        width = next(exact, widest)
        return -(-self.features // width), width, 1

    @property
    def input_shape(self) -> Shape:
        """The image's height and width, and the bytes of a reading."""
        return *self.image_shape[:2], self.dtype.itemsize

    def level_values(self, feature: int) -> NDArray[Any]:
        """Its levels as readings, and not as keys."""
        return self._values(np.array(self.levels[feature], np.int32))

    def _values(self, keys: NDArray[np.int32]) -> NDArray[Any]:
        return order_keys(keys.view(np.float32)).view(np.float32) if self.floats else keys

    def with_format(self, format: NumberFormat) -> "Readings":
        """Returns the capture for another number type. Any number that both types hold reaches the same levels."""
        dtype, converted = Readings(format, ((),)).dtype, []
        for feature in range(self.features):
            values = self.level_values(feature).astype(np.float64)
            if dtype.kind == "i":
                keys, limits = np.ceil(values), np.iinfo(dtype)
                held = bool(((limits.min < keys) & (keys <= limits.max)).all())
            else:
                keys = order_keys(values) + (values.astype(dtype) < values)
                keys, held = keys if self.floats else np.where(keys == 0, -1, keys), True  # −0.0 reaches 0 too
            if not held or (np.diff(keys.astype(np.int64)) <= 0).any():
                raise ClausewrightError(
                    f"{format} cannot tell apart the levels of feature {self.label(feature)}, from {values[0]:g} to "
                    f"{values[-1]:g}; keep {self.format}, or scale the feature and train again"
                )
            converted.append(tuple(map(int, keys)))
        return Readings(format, tuple(converted), self.names)

    def label(self, feature: int) -> str:
        """For a message."""
        return repr(self.names[feature]) if self.names else str(feature)

    def without_names(self) -> "Readings":
        return msgspec.structs.replace(self, names=())

    def describe(self) -> str:
        return f"{self.features:,} readings, each {self.format}"

    def as_input(self, array: ArrayLike) -> Bytes | None:
        """Returns rows of numbers, (rows, features), as the bytes that a device takes; None for any other array."""
        table = np.asarray(array)
        if table.dtype == np.uint8 and table.shape[1:] == self.input_shape:
            return table
        if table.shape[1:] != (self.features,) or table.dtype.kind not in "biuf":
            return None
        if (missing := np.isnan(table)).any():
            row, feature = np.argwhere(missing)[0].tolist()
            raise ClausewrightError(
                f"feature {self.label(feature)} of row {row} is NaN; fill it in, or leave the row out"
            )
        if self.dtype.kind == "i":  # neither step changes which levels a reading reaches
            table = np.floor(table, dtype=np.float64).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        filled = np.zeros((len(table), self.image_shape[0] * self.image_shape[1]), self.dtype)
        with np.errstate(over="ignore"):
            filled[:, : self.features] = table
        return filled.view(np.uint8).reshape(-1, *self.input_shape)

    def nans(self, raw: Bytes) -> NDArray[np.bool_]:
        """Which readings of a device's bytes are NaN: (rows, features). It answers such a row with "unsure"."""
        return np.isnan(self._rows(raw)[:, : self.features])

    def _rows(self, raw: Bytes) -> NDArray[Any]:
        return np.ascontiguousarray(raw).view(self.dtype).reshape(-1, self.image_shape[0] * self.image_shape[1])

    def images(self, readings: ArrayLike) -> Images:
        """Returns the image of each row of numbers, or of a device's bytes. A NaN is refused: no image can show it."""
        raw = self.as_input(readings)
        if raw is None:
            raise ClausewrightError(f"the table is shaped {np.shape(readings)}; give rows of {self.features:,} numbers")
        if self.floats and (missing := self.nans(raw).any(0)).any():
            raise ClausewrightError(
                f"feature {self.label(int(missing.argmax()))} of a row is NaN; fill it in, or leave the row out"
            )
        return self.count_levels(raw)

    def count_levels(self, raw: Bytes) -> Images:
        """As a device does. A NaN is above every level, or below if its sign bit is set."""
        keys = order_keys(self._rows(raw))
        counts = np.zeros(keys.shape, np.uint8)
        for rows in batches(len(keys), max(1, _COMPARISONS // max(1, self._below.size))):
            (keys[rows] > self._below).sum(0, dtype=np.uint8, out=counts[rows])
        return counts.reshape(-1, *self.image_shape)

    @cached_property
    def _below(self) -> Integers:
        """(levels, 1, readings): the key just below each level, or where there is no level one that no key passes."""
        shape = max(map(len, self.levels)), 1, self.image_shape[0] * self.image_shape[1]
        below = np.full(shape, np.iinfo(np.int32).max, np.int32)
        for feature, levels in enumerate(self.levels):
            below[: len(levels), 0, feature] = np.subtract(levels, 1)
        return below

    def input_for(self, images: Images) -> Bytes:
        """Returns readings that give `images`: at a level or just below the next, where a wrong comparison shows."""
        counts = images.reshape(len(images), self.image_shape[0] * self.image_shape[1])
        keys, limit = np.zeros(counts.shape, np.int32), 1 << 8 * self.dtype.itemsize - 1
        for feature, levels in enumerate(self.levels):
            edges = np.array([-limit, *levels, limit])
            count = np.minimum(counts[:, feature], len(levels)).astype(np.int64)
            keys[:, feature] = np.where((np.arange(len(images)) + feature) % 2, edges[count + 1] - 1, edges[count])
        if self.floats:
            keys = keys.clip(~_INFINITY, _INFINITY)
        return self._values(keys).astype(self.dtype).view(np.uint8).reshape(-1, *self.input_shape)
