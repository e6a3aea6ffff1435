"""Random captures, and models that take them."""

from dataclasses import replace

import numpy as np

from clausewright import make_view
from clausewright.capture import PIXEL_FORMATS, Camera, Readings
from clausewright.model import winning_margins
from clausewright.preparation import Preparation
from support.models import composite_of, random_specialist


def random_camera(rng, name=None):
    name = name or str(rng.choice(list(PIXEL_FORMATS)))
    blocks, size = rng.choice([1, 1, 2, 2, 3, 5], 2), rng.integers(1, 7, 2)
    block, (height, width) = int(blocks[0]), size.tolist()
    crop = (blocks * size + rng.integers(size)).tolist() if rng.random() < 0.7 and width > 2 else []
    rows, columns = crop or (block * height, block * width)
    top, left, bottom, right = (rng.integers(4, size=4) * rng.integers(2, size=4)).tolist()
    frame = top + rows + bottom, left + columns + right
    frame = frame[0], frame[1] + frame[1] % 2 * PIXEL_FORMATS[name].paired
    colours = name[:3] if name.endswith("888") and frame == (height, width) else rng.choice(["rgb", "bgr", "grey"])
    return Camera(name, *frame, top, left, block, height, width, str(colours), *crop)


def random_readings(rng, name, features=None, most=None):
    """Some features have no level, and some have the least and the greatest that there can be."""
    limit, most = 1 << (15 if name == "int16" else 31), most or int(rng.choice([1, 2, 7]))
    keys = np.unique([1 - limit, -1, 0, 1, limit - 1, *rng.integers(1 - limit, limit, 2 * most)])
    counts = [most, *rng.integers(most + 1, size=(features or int(rng.choice([1, 5, 37]))) - 1)]
    return Readings(name, tuple(tuple(sorted(rng.choice(keys, count, replace=False).tolist())) for count in counts))


def raw_input(rng, capture, count):
    """Any bytes, the extremes, and what lies beside each level."""
    raw = rng.integers(0, 256, (count, *capture.input_shape), np.uint8)
    if isinstance(capture, Readings):
        raw[2:] = capture.input_for(rng.integers(0, 8, (count - 2, *capture.image_shape), np.uint8))
    else:  # the mean of random bytes is nearly always grey
        raw[1::2] = np.where(
            rng.random(raw[1::2].shape) < 0.9, rng.choice([0, 255], (count // 2, 1, 1, raw.shape[3])), 7
        )
    return raw


def model_taking(rng, capture, *more_views, classes=3):
    shape = capture.image_shape
    views = [
        make_view("threshold", level=1) if isinstance(capture, Readings) else make_view("thermometer"),
        *more_views,
    ]
    specialists = [random_specialist(rng, view, shape, None, classes=classes, shared=True) for view in views]
    return replace(composite_of(shape, *specialists, classes=classes), preparation=Preparation(capture=capture))


def with_middling_margin(model, inputs):
    """One that some of `inputs` just reach, and others miss."""
    seen = np.unique(winning_margins(model.class_sums(inputs)))
    assert len(seen) > 1
    return replace(model, margin=int(seen[len(seen) // 2]))
