"""Images to classify: picture files and arrays."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..arrays import Images, Shape, describe_shape
from ..atomic import PathLike
from ..errors import ClausewrightError, naming, require
from ..images import as_images
from .numpy_files import read_npy, read_npz_images
from .reading import Array


def read_images(paths: Iterable[PathLike], shape: Shape) -> tuple[Images, list[str]]:
    """Every image in the files at `paths`, which must all be of `shape`, and a name for each."""
    batches, names = [np.empty((0, *shape), np.uint8)], []
    for path in paths:
        with naming(f"cannot read {path}"):
            name, pixels = _read(Path(path), shape[2])
            single = pixels.shape == shape or (*pixels.shape, 1) == shape
            require(
                single or shape in (pixels.shape[1:], (*pixels.shape[1:], 1)),
                f"it is {describe_shape(pixels.shape)}, but the model takes images of "
                f"{describe_shape(shape)} (height×width×channels); resize it",
            )
            require(pixels.size, "it holds no images")
            batches.append(as_images(pixels.reshape(-1, *shape)))
        names += [name] if single else [f"{name}[{index}]" for index in range(len(pixels))]
    return np.concatenate(batches), names


def _read(file: Path, channels: int) -> tuple[str, Array]:
    if file.suffix.lower() == ".npz":
        member, pixels = read_npz_images(file)
        return f"{file}:{member}", pixels
    if file.suffix.lower() == ".npy":
        with file.open("rb") as stream:
            return str(file), read_npy(stream)
    return str(file), _decode_picture(file, channels)


def _decode_picture(file: Path, channels: int) -> Array:
    import cv2  # slow to import, and only pictures need it

    require(channels in (1, 3), f"a picture is grey or RGB, but the model takes {channels} channels; use .npy")
    damaged = "it is damaged, or is not a picture (PNG, JPEG, BMP, TIFF, WebP, ...), .npy or .npz"
    # Python opens the file, since OpenCV cannot open every path on Windows.
    content = np.frombuffer(file.read_bytes(), np.uint8)
    try:
        picture = cv2.imdecode(content, cv2.IMREAD_COLOR)
    except cv2.error as error:
        raise ClausewrightError(damaged) from error
    if picture is None:
        raise ClausewrightError(damaged)
    # Converted here, because each decoder has its own way to make grey.
    return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY if channels == 1 else cv2.COLOR_BGR2RGB)
