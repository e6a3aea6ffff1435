"""Builds splits from the data set at a path."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Bits, Bytes
from ..atomic import PathLike
from ..capture import Camera, Readings
from ..errors import ClausewrightError, require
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
    independent: bool = False,
    console: "Console | None" = None,
) -> Dataset:
    """The labelled data at `path`, or the well-known set of that name. What is not split goes to `train`.

    `like` prepares it as that model's training data was, and finds the test split that was held out for it.
    `size` is (height, width), and `crop` is (left, top, width, height) in the frame of a `camera` such as
    "320x240:rgb565be". `console` is told of progress and of each choice made. `docs/data.md` has the rest.
    """
    images = size, resize, grey, channel_order, camera, crop
    columns = label_column, ignore_columns or None, keep_columns or None, group_column
    options = Options(like, *images, table or None, *columns, group_pattern, independent or None, console)
    with open_dataset(path, options) as stored:
        return _dataset(stored, stored.splits, options)


def load_split(
    path: PathLike,
    role: Role = "test",
    *,
    like: "Composite | None" = None,
    include_learned: bool = False,
    console: "Console | None" = None,
) -> Split:
    """The `role` split at `path` where there is one, else the nearest. Other images are read only if they must be.

    With `like`, a test split is what that model has not learned, wherever the data has that, unless
    `include_learned`.
    """
    require(role in ROLES, f"there is no split called {role!r}; use 'train', 'validation' or 'test'")
    options = Options(like, console=console)
    with open_dataset(path, options) as stored:
        if like and (like.provenance or like.held_out_from) and not include_learned:
            return _unseen(stored, like, options) if role == "test" else _divided(stored, role, options)
        _say_nearest(options, role, chosen := _nearest(stored, role))
        return _read(stored, [chosen], options)[chosen]


def load_inputs(path: PathLike, model: "Composite", count: int, *, console: "Console | None" = None) -> Bytes:
    """The first `count` test items for `model`: raw frames or readings where the data holds those, else images."""
    require(count >= 1, f"cannot take {count} images; ask for 1 or more")
    options = Options(model, console=console)
    with open_dataset(path, options) as stored:
        role, places, split = _nearest(stored, "test"), np.arange(count), None
        if role != "test" and "train" in stored.splits and (model.provenance or model.held_out_from):
            whole = _read(stored, ["train"], options)["train"]
            if (held := model.provenance_for(Dataset(whole, None)).has("test", whole)).any():
                role, places = "train", np.flatnonzero(held)[:count]
            split = whole if role == "train" else None
        else:
            _say_nearest(options, "test", role)
        if (frames := device_frames(stored.splits[role].content(), model, places)) is not None:
            return frames
        split = split or read_splits(stored, [role], options)[role]
        split = split[places[places < len(split)]]
        return split.images if split.table is None else model.device_input(split.table)


def _nearest(stored: StoredDataset, role: Role) -> Role:
    return next(each for each in _PREFERENCES[role] if each in stored.splits)


def _say_nearest(options: Options, wanted: Role, found: Role) -> None:
    if found != wanted:
        options.say(f"The data has no {wanted} split, so this uses its {found} split.")


def _read(stored: StoredDataset, roles: Collection[Role], options: Options) -> dict[Role, Split]:
    """The splits, with the keys that the model would know them by."""
    splits, model = read_splits(stored, roles, options), options.like
    record = model.provenance if model and not isinstance(model.capture, Readings) else None
    if model and record and not record.is_of(model.preparation):
        with suppress(ClausewrightError):  # what it could not read then, such as raw frames, it has not learned
            before = Options(replace(model, preparation=record.preparation))
            for role, split in read_splits(stored, roles, before).items():
                splits[role].known_as(split.with_keys())
    return splits


def _divided(stored: StoredDataset, role: Role, options: Options) -> Split:
    dataset = _dataset(stored, {_nearest(stored, role), _nearest(stored, "train")}, options)
    chosen = next(each for each in _PREFERENCES[role] if getattr(dataset, each))
    _say_nearest(options, role, chosen)
    split: Split = getattr(dataset, chosen)
    return split


def _unseen(stored: StoredDataset, model: "Composite", options: Options) -> Split:
    """If the model has seen everything, all of the nearest split. `evaluate` then says so."""
    chosen = _nearest(stored, "test")
    if chosen == "test":
        test = _read(stored, ["test"], options)["test"]
        others = [role for role in stored.splits if role != "test"]
        if not model.provenance or not others or (known := model.provenance.knows(test)).all():
            return test
        # The record cannot tell a near-duplicate, but the learned images themselves can.
        seen = [split.where(~model.provenance.unseen(split)) for split in _read(stored, others, options).values()]
        repeats = test.repeats(*seen) & ~known if any(seen) else np.zeros(len(test), np.bool_)
        require(not repeats.all(), f"all {len(test):,} test {test.noun} repeat ones that the model learned")
        if repeats.any():
            options.say(f"{repeats.sum():,} new test {test.noun} repeat ones that the model learned, and are left out.")
        return test.where(~repeats)
    splits = _read(stored, stored.splits, options)
    record = model.provenance_for(Dataset(splits.get("train") or splits[chosen], None))
    for split in splits.values():
        if record.has("test", split).any() or (split is splits[chosen] and len(splits) == 1):
            unseen: Bits = record.unseen(split)
            if unseen.any() and not unseen.all():
                options.say(
                    f"This uses the {unseen.sum():,} of {len(split):,} {split.noun} that the model has not seen."
                )
                return split.with_related()[unseen]
    _say_nearest(options, "test", chosen)
    return splits[chosen]


def _dataset(stored: StoredDataset, roles: Collection[Role], options: Options) -> Dataset:
    splits = _read(stored, roles, options)
    dataset = Dataset(splits.get("train"), splits.get("test"), splits.get("validation"))
    divided = dataset.divided_as(options.like) if options.like else dataset
    if divided.test and not dataset.test:
        options.say("The model was trained on this data, so its test split is the one that was held out then.")
    return divided
