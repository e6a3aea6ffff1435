"""Makes the frames that a camera would send, for pictures and images that it did not take."""

import numpy as np

from ..arrays import Bytes, Images
from .camera import Camera

_GRAIN = 8  # levels either way, so that a wrong pixel in a block's sum shows


def encoded_frames(camera: Camera, pictures: Images) -> Bytes:
    """RGB or grey `pictures` of the frame's size, in the camera's format."""
    pixel_format = camera.pixel_format
    from_rgb = np.linalg.pinv(np.array(pixel_format.to_rgb, np.float64))
    # In fixed point, so that every machine rounds alike.
    weights = np.rint(from_rgb * 2**16).astype(np.int32)
    rgb = np.broadcast_to(pictures, (*pictures.shape[:3], 3)).astype(np.int32)
    words = np.zeros(pictures.shape[:3], np.int32)
    for field, (red, green, blue) in zip(pixel_format.fields, weights, strict=True):
        values, place = red * rgb[..., 0] + green * rgb[..., 1] + blue * rgb[..., 2], slice(None)
        if field.of != "own":
            values, place = values[..., ::2] + values[..., 1::2] >> 1, slice(int(field.of == "odd"), None, 2)
        words[..., place] |= ((values + 2**15 >> 16) + field.zero).clip(0, field.mask) << field.shift
    shifts = 8 * np.arange(pixel_format.pixel_bytes, dtype=np.int32)
    return (words[..., None] >> (shifts[::-1] if pixel_format.byte_order == "big" else shifts)).astype(np.uint8)


def staged_frames(camera: Camera, images: Images) -> Bytes:
    frames = np.empty((len(images), *camera.input_shape), np.uint8)
    size = camera.frame_height, camera.frame_width, 3
    # A row or column that is skipped repeats the block before it.
    rows, columns = (
        np.searchsorted(axis.pixels[:, 0], np.arange(axis.start, axis.stop), "right") - 1
        for axis in (camera.down, camera.across)
    )
    for number, image in enumerate(images[..., ::-1] if camera.colours == "bgr" else images):
        noise = np.random.PCG64(number).random_raw(-(-np.prod(size) // 8)).astype("<u8").view(np.uint8)
        picture = noise[: np.prod(size)].reshape(size)
        crop, large = picture[camera.rows, camera.columns], image[rows][:, columns]
        grain = crop.astype(np.int16) % (2 * _GRAIN + 1) - _GRAIN if camera.area > 1 else 0
        crop[...] = (large + grain).clip(0, 255)
        frames[number] = encoded_frames(camera, picture[None])[0]
    return frames
