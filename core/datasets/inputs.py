"""What there is to classify: pictures, raw frames, arrays and rows of a CSV file."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Bytes, Images, Shape, describe_shape
from ..atomic import PathLike
from ..capture import Readings
from ..errors import ClausewrightError, naming, require
from .archives import open_archive
from .class_folders import is_image
from .csv_files import unlabelled_sheet
from .files import Folder
from .finding import on_disk
from .frames import device_frames
from .idx import idx_array, idx_set
from .numpy_files import Arrays, npy_array
from .options import Options
from .preparing import Prepared, Preparer, image_names
from .sheets import is_sheet
from .stored import Content, StoredArray

if TYPE_CHECKING:
    from ..composite import Composite
    from ..console import Console


def read_inputs(
    paths: Iterable[PathLike], model: "Composite", *, console: "Console | None" = None
) -> tuple[Bytes, list[str]]:
    """Everything in the files and folders at `paths`, prepared as `model`'s training data was, and a name for each.

    They are raw frames or readings if they all came as those, and otherwise images.
    """
    options = Options(model, console=console)
    with ExitStack() as closing:
        contents, prepared, names = _read(paths, Preparer(options), options, closing)
        raw = [
            device_frames(content, model, np.arange(len(part.images)))
            if part.table is None
            else model.device_input(part.table)
            for content, part in zip(contents, prepared, strict=True)
        ]
    if raw and all(part is not None for part in raw):
        return np.concatenate(raw), names  # type: ignore[arg-type]
    return _joined(prepared, model.image_shape), names


def read_images(paths: Iterable[PathLike], shape: Shape) -> tuple[Images, list[str]]:
    """Every image in the files at `paths`, which must all be of `shape`, and a name for each."""
    from .image_files import usual_size

    with ExitStack() as closing:
        contents, prepared, names = _read(paths, Preparer(Options(), shape), Options(), closing)
        for file in (file for content in contents if isinstance(content, list) for file in content):
            require(
                (size := usual_size([file])) == shape[:2],
                f"cannot read {file.path}: it is {describe_shape((*size, shape[2]))}, but the model takes images of "
                f"{describe_shape(shape)} (height×width×channels); resize it, or use read_inputs",
            )
    return _joined(prepared, shape), names


def _joined(prepared: list[Prepared], shape: Shape) -> Images:
    return np.concatenate([np.empty((0, *shape), np.uint8), *(part.images for part in prepared)])


def _read(
    paths: Iterable[PathLike], preparer: Preparer, options: Options, closing: ExitStack
) -> tuple[list[Content], list[Prepared], list[str]]:
    contents: list[Content] = []
    prepared, names = [], []
    opened = [_open(Path(path), options, closing) for path in paths]
    for are_files, group in groupby(opened, lambda each: isinstance(each[1], list)):
        if are_files:  # together, so that they are decoded in parallel
            files = [file for _, content in group if isinstance(content, list) for file in content]
            try:
                part = preparer.prepare(files)
            except ClausewrightError as error:
                named = any(str(error).startswith(file.path) for file in files)
                raise ClausewrightError(f"cannot read {'' if named else f'{files[0].path}: '}{error}") from error
            assert part.counts is not None
            names += image_names(files, part.counts)
            contents.append(files)
            prepared.append(part)
            continue
        for name, stored in group:
            assert isinstance(stored, StoredArray)
            with naming(f"cannot read {name}"):
                is_one = _is_one(stored, preparer)
                contents.append(_as_batch(stored) if is_one else stored)
                prepared.append(preparer.prepare(contents[-1]))
            names += [name] if is_one else [f"{name}[{index}]" for index in range(len(prepared[-1].images))]
    return contents, prepared, names


def _open(path: Path, options: Options, closing: ExitStack) -> tuple[str, Content]:
    (file, folder), name = on_disk(path), str(path)
    with naming(f"cannot read {path}"):
        if path.is_dir():
            found = filter(is_image, Folder(path.name, location=path).walk())
            files = [replace(each, path=str(path / each.path)) for each in found]
            require(files, "there are no pictures in this folder")
            return name, files
        if file.suffix == ".npz":
            member, stored = Arrays(open_archive(file, closing)).unlabelled()
            return f"{name}:{member}", stored
        if file.suffix == ".npy":
            return name, npy_array(file, "its array")
        if idx_set(file) is not None:
            return name, idx_array(file)
        return name, unlabelled_sheet(file, folder, options) if is_sheet(file) else [replace(file, path=name)]


def _is_one(stored: StoredArray, preparer: Preparer) -> bool:
    """Whether an array is one image, frame or row, as against many."""
    assert preparer.shape
    if isinstance(preparer.preparation.capture, Readings):
        return len(stored.shape) == 1
    if preparer.holds_frames(_as_batch(stored)):
        return True
    shapes = [shape for shape in (preparer.shape, preparer.preparation.resized_from) if shape]
    return any(
        stored.shape in (s, (math.prod(s),)) or (*stored.shape, 1) == s or (s[2] > 1 and stored.shape == (s[2], *s[:2]))
        for s in shapes
    )


def _as_batch(stored: StoredArray) -> StoredArray:
    return replace(
        stored, shape=(1, *stored.shape), read=lambda: stored.read()[None], batches=lambda: iter([stored.read()[None]])
    )
