"""Keeps what a camera shows a model the same as what training showed it."""

from dataclasses import replace

from msgspec import structs

from .arrays import Shape
from .capture import Camera, Readings
from .capture.camera import Crop, middle, parse_camera, same_proportions
from .errors import ClausewrightError, require
from .model import Composite
from .preparation import Preparation, Resize

_MOST_DISTORTION = 0.12  # lets 3:2 photographs stand for 4:3 frames, but not square or 16:9 ones


def with_camera(model: Composite, camera: str | None, crop: Crop | None = None) -> Composite:
    """`model`, taking frames such as "320x240:rgb565be", or with None plain images.

    It sees the field of view that it was trained on, or else all of `crop`: (left, top, width, height).
    """
    require(not isinstance(model.capture, Readings), "the model takes rows of readings, so it can have no camera")
    require(camera is not None or crop is None, "--crop is a part of a camera's frame; leave it out")
    made = None if camera is None else _camera_for(model.preparation, model.image_shape, camera, crop)
    return replace(model, preparation=structs.replace(model.preparation, capture=made))


def _camera_for(preparation: Preparation, image_shape: Shape, camera: str, crop: Crop | None) -> Camera:
    size, channels, resize = image_shape[:2], image_shape[2], preparation.resize
    require(channels in (1, 3), f"a camera gives grey or colour, but the model takes {channels} channels")
    width, height, _ = parse_camera(camera)
    frame, pictures = (height, width), (preparation.resized_from or size)[:2]
    if crop is None and isinstance(before := preparation.capture, Camera):
        pictures = before.input_shape[:2]
        if before.crop != middle(pictures, size if resize == "crop" else pictures):
            require(
                same_proportions(frame, pictures),
                f"the model takes {before.describe()}, and {width}x{height} frames have other proportions; "
                "give the --crop that shows the same scene",
            )
            crop = before.crop_in(frame)
    made = Camera.of(camera, size, "grey" if channels == 1 else preparation.channel_order, crop, resize)
    if crop is None:
        check_distortion(resize, frame, pictures)
    return made


def check_distortion(resize: Resize, frame: tuple[int, int], pictures: tuple[int, int]) -> None:
    """Whole frames must be squeezed, or padded, as the training `pictures` were. Both are (height, width)."""
    if resize == "crop" or same_proportions(frame, pictures, _MOST_DISTORTION):
        return
    cause, frames = f"--resize {resize} is for pictures of {pictures[1]}x{pictures[0]}", f"{frame[1]}x{frame[0]} frames"
    require(resize != "pad", f"{cause}, and adds black bars that {frames} would lack; train with --resize crop")
    raise ClausewrightError(
        f"{cause}, and {frames} have other proportions; use --crop {','.join(map(str, middle(frame, pictures)))} "
        f"to keep the shapes of things, or --crop 0,0,{frame[1]},{frame[0]} to see the whole frame"
    )
