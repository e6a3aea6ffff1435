"""Chooses the images and the view that give a machine its Boolean inputs."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from clausewright import ClausewrightError, Geometry, Preparation, Readings, make_view
from clausewright.arrays import Shape, describe_shape
from clausewright.errors import require
from clausewright.images import check_image_shape
from clausewright.limits import MAX_CHANNELS, MAX_FEATURES, MAX_IMAGE_SIDE
from clausewright.views import Compare, Fork, Mix, Scale, StreamingView, View

from .checks import as_integers


class Layout(NamedTuple):
    """What a machine was trained on."""

    size: int
    """The bits of one input."""
    shape: Shape | None = None
    """Of the owner's arrays, unless those were vectors."""
    sliding: Geometry | None = None
    """How the window moves over those bits, taken in order. None for a flat machine."""


class Input(NamedTuple):
    image_shape: Shape
    view: View
    geometry: Geometry
    feed: str | None = None
    """What the model takes, in NumPy, of the Boolean inputs X. None if it takes the pixels of which they are made."""
    preparation: Preparation = Preparation()


def as_shape(sizes: Sequence[int]) -> Shape:
    numbers = as_integers("the image shape", sizes, ("sizes",)).tolist()
    require(
        len(numbers) in (2, 3) and min(numbers) >= 1,
        f"the image shape is {describe_shape(numbers)}; give a height, a width and any channels, each 1 or more",
    )
    return numbers[0], numbers[1], prod(numbers[2:])


def as_view(view: View | str) -> View:
    made = make_view(view) if isinstance(view, str) else view
    require(
        made.is_fitted,
        f"view {made.name!r} is fitted to training images; in Python, give view.fitted(images) of the same images",
    )
    return made


def choose_input(layout: Layout, view: View | str | None, image_shape: Sequence[int] | None) -> Input:
    shape = None if image_shape is None else as_shape(image_shape)
    return _as_they_are(layout, shape) if view is None else _through(as_view(view), layout, shape)


def _as_they_are(layout: Layout, shape: Shape | None) -> Input:
    not_zero, sliding = make_view("threshold", level=1), layout.sliding
    shape = shape or (sliding.shape if sliding else layout.shape)
    if shape is None and layout.size <= MAX_FEATURES:
        readings = Readings("int16", ((1,),) * layout.size)
        return Input(readings.image_shape, not_zero, _flat(readings.image_shape), "X", Preparation(capture=readings))
    shape = shape or (1, layout.size, 1)
    require(
        prod(shape) == layout.size,
        f"an image of {describe_shape(shape)} has {prod(shape):,} values, but the machine takes {layout.size:,} bits; "
        "give the shape of its Boolean inputs, or name the view that made them",
    )
    if sliding and sliding.shape == shape and MAX_CHANNELS < sliding.planes <= 8 * MAX_CHANNELS:
        channels = -(-sliding.planes // 8)
        packing = f"np.packbits({_reshaping(shape)}, axis=3)"
        return Input((*shape[:2], channels), _unpacking(sliding.planes, channels), sliding, packing)
    image = folded(shape)
    view = make_view("reshaped-bits", shape=sliding.shape) if sliding and sliding.shape != image else not_zero
    return Input(image, view, sliding or _flat(image), _reshaping(image))


def _reshaping(shape: Shape) -> str:
    return f"X.reshape{(-1, *shape)}"


def _unpacking(planes: int, channels: int) -> View:
    """Undoes `np.packbits`: bit s of a byte v is (v >> s) − 2 (v >> s + 1)."""
    weights = np.zeros((planes, 9, channels), np.int64)
    plane = np.arange(planes)
    shift, channel = 7 - plane % 8, plane // 8
    weights[plane, shift, channel], weights[plane, shift + 1, channel] = 1, -2
    rows = tuple(map(tuple, weights[:, :8].reshape(planes, -1).tolist()))
    return StreamingView("packed-bits", (Fork(tuple((Scale(s),) for s in range(8))), Mix(rows), Compare((1,))))


def _through(view: View, layout: Layout, shape: Shape | None) -> Input:
    sliding = layout.sliding
    if sliding and layout.shape and layout.shape != sliding.shape:
        sides = describe_shape(sliding.shape[:2])
        require(
            shape and shape[:2] == sliding.shape[:2],
            f"TMU slid its window over these {describe_shape(layout.shape[:2])} inputs reshaped to {sides}; "
            f"name no view, or give an image shape of {sides} and reshape (do not transpose) the images to it",
        )
    shape = shape or _only_image_shape(view, layout)
    check_image_shape(shape)
    made = view.output_shape(shape)
    wanted = sliding.shape if sliding else layout.shape
    require(
        made == wanted if wanted else prod(made) == layout.size,
        f"view {view.name!r} makes {describe_shape(made)} bits of an image of {describe_shape(shape)}, but the machine "
        f"takes {describe_shape(wanted or (layout.size,))}; check the view's options and the image shape",
    )
    return Input(shape, view, sliding or _flat(made))


def _only_image_shape(view: View, layout: Layout) -> Shape:
    """The image of the machine's own height and width of which `view` makes the right planes."""
    shapes = [(*layout.shape[:2], channels + 1) for channels in range(MAX_CHANNELS)] if layout.shape else []
    fitting = [shape for shape in shapes if _makes(view, shape) == layout.shape]
    require(
        len(fitting) == 1,
        f"it is not clear of what images view {view.name!r} makes the machine's "
        f"{describe_shape(layout.shape or (layout.size,))} bits; give the image shape, and check the view's options",
    )
    return fitting[0]


def _makes(view: View, shape: Shape) -> Shape | None:
    try:
        return view.output_shape(shape)
    except ClausewrightError:  # a declared view may suit only one number of channels
        return None


def folded(shape: Shape) -> Shape:
    """An image shape of the same size: `shape` itself if it is within the limits, and else with its rows if it can."""
    size, sides = prod(shape), range(1, MAX_IMAGE_SIDE + 1)
    for height in (shape[0], *sides):
        for channels in (shape[2], *range(1, MAX_CHANNELS + 1)):
            width, rest = divmod(size, height * channels)
            if not rest and height in sides and width in sides and channels <= MAX_CHANNELS:
                return height, width, channels
    raise ClausewrightError(
        f"{size:,} bits fill no image of at most {MAX_IMAGE_SIDE} a side and {MAX_CHANNELS} channels; "
        "name the view that made them"
    )


def _flat(shape: Shape) -> Geometry:
    return Geometry(*shape, *shape[:2])
