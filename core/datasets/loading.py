"""Builds splits from the data set at a path."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Bytes
from ..atomic import PathLike
from ..capture import Camera
from ..errors import require
from ..preparation import ChannelOrder, Resize
from .dataset import Dataset, Split
from .frames import device_frames
from .options import Options
from .reading import open_dataset, read_splits
from .roles import ROLES, Role
from .stored import StoredDataset

if TYPE_CHECKING:
    from ..composite import Composite
    from ..console import Console

_PREFERENCES: dict[Role, tuple[Role, ...]] = {
    "train": ROLES,
    "validation": ("validation", "train", "test"),
    "test": ROLES[::-1],
}


def load_dataset(
    path: PathLike,
    *,
    like: "Composite | None" = None,
    size: tuple[int, int] | None = None,
    resize: Resize | None = None,
    grey: bool | None = None,
    channel_order: ChannelOrder | None = None,
    camera: str | Camera | None = None,
    crop: tuple[int, int, int, int] | None = None,
    table: bool = False,
    label_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    keep_columns: Sequence[str] = (),
    group_column: str | None = None,
    group_pattern: str | None = None,
    console: "Console | None" = None,
) -> Dataset:
    """The labelled data at `path`, or the well-known set of that name. What is not split goes to `train`.

    `like` prepares it as that model's training data was, and finds the test split that was held out for it.
    `size` is (height, width), and `crop` is (left, top, width, height) in the frame of a `camera` such as
    "320x240:rgb565be". `console` is told of progress and of each choice made. `docs/data.md` has the rest.
    """
    images = size, resize, grey, channel_order, camera, crop
    columns = label_column, ignore_columns or None, keep_columns or None, group_column
    options = Options(like, *images, table or None, *columns, group_pattern, console)
    with open_dataset(path, options) as stored:
        return _dataset(stored, stored.splits, options)


def load_split(
    path: PathLike, role: Role = "test", *, like: "Composite | None" = None, console: "Console | None" = None
) -> Split:
    """The `role` split at `path` where there is one, else the nearest. Other images are read only if they must be."""
    require(role in ROLES, f"there is no split called {role!r}; use 'train', 'validation' or 'test'")
    options = Options(like, console=console)
    with open_dataset(path, options) as stored:
        return _split(stored, role, options)


def load_inputs(path: PathLike, model: "Composite", count: int, *, console: "Console | None" = None) -> Bytes:
    """The first `count` test items for `model`: raw frames or readings where the data holds those, else images."""
    require(count >= 1, f"cannot take {count} images; ask for 1 or more")
    options = Options(model, console=console)
    with open_dataset(path, options) as stored:
        role = _nearest(stored, "test")
        if isinstance(model.capture, Camera):
            content, places = stored.splits[role].content(), np.arange(count)
            if _may_hold_test(stored, options):
                whole = read_splits(stored, ["train"], options)["train"]
                if whole.digest() == model.held_out_from:
                    content, places = stored.splits["train"].content(), np.flatnonzero(whole.test_mask())[:count]
            if (frames := device_frames(content, model, places)) is not None:
                return frames
        split = _split(stored, "test", options)[:count]
        return split.images if split.table is None else model.device_input(split.table)


def _nearest(stored: StoredDataset, role: Role) -> Role:
    return next(each for each in _PREFERENCES[role] if each in stored.splits)


def _may_hold_test(stored: StoredDataset, options: Options) -> bool:
    """Whether the model's test split may have been held out of this training split."""
    return (
        bool(options.like and options.like.held_out_from) and "train" in stored.splits and "test" not in stored.splits
    )


def _split(stored: StoredDataset, role: Role, options: Options) -> Split:
    chosen = _nearest(stored, role)
    if _may_hold_test(stored, options):
        dataset = _dataset(stored, {"train", chosen}, options)
        chosen = "test" if role == "test" and dataset.test is not None else chosen
        split: Split = getattr(dataset, chosen)
    else:
        split = read_splits(stored, [chosen], options)[chosen]
    if chosen != role:
        options.say(f"The data has no {role} split, so this uses all {len(split):,} of its {chosen} split.")
    return split


def _dataset(stored: StoredDataset, roles: Collection[Role], options: Options) -> Dataset:
    splits = read_splits(stored, roles, options)
    dataset = Dataset(splits.get("train"), splits.get("test"), splits.get("validation"))
    if options.like and _may_hold_test(stored, options) and splits["train"].digest() == options.like.held_out_from:
        options.say("The model was trained on this data, so its test split is the one that was held out then.")
        return dataset.with_test(refit=False)
    return dataset
