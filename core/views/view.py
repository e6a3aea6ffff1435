"""A view turns pixels into bit planes."""

import msgspec
import numpy as np

from ..arrays import Images, Planes, Shape
from ..errors import require
from ..images import as_images
from .host import HOST_VIEWS, check_built_in
from .maps import as_maps
from .operations import PIXEL_BOUNDS, Compare, Stencil
from .options import Option, checked_options
from .registry import host_function


class _View(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    name: str


class StreamingView(_View, frozen=True, tag="streaming"):
    """Stencils, then one comparison. A device computes it from raw pixels as they arrive."""

    operations: tuple[Stencil | Compare, ...]

    def __post_init__(self) -> None:
        stencils = [operation for operation in self.operations if isinstance(operation, Stencil)]
        require(
            len(stencils) == len(self.operations) - 1 and isinstance(self.operations[-1], Compare),
            f"view {self.name!r} must be any number of stencils and then one comparison",
        )
        bounds = PIXEL_BOUNDS
        for stencil in stencils:
            require(stencil.reach(bounds) < 2**31, f"view {self.name!r} overflows 32 bits; use smaller taps")
            bounds = stencil.output_bounds(bounds)

    def output_shape(self, shape: Shape) -> Shape:
        for operation in self.operations:
            shape = operation.output_shape(shape)
        return shape

    def planes(self, images: Images) -> Planes:
        maps = as_maps(as_images(images))
        for operation in self.operations:
            maps = operation.apply(maps)
        return maps


class HostView(_View, frozen=True, tag="host"):
    """A registered Python function of the whole image. A device is fed its bits.

    A model holds only the function's name and options, so loading one runs no code.
    """

    options: dict[str, Option] = {}

    def __post_init__(self) -> None:
        # Finding any other view may import its package, so its options are checked when it runs.
        if self.name in HOST_VIEWS:
            check_built_in(self.name, self.options)

    def __hash__(self) -> int:
        return hash((self.name, frozenset(self.options.items())))

    def output_shape(self, shape: Shape) -> Shape:
        planes, height, width = self.planes(np.zeros((1, *shape), np.uint8)).shape[1:]
        return height, width, planes

    def planes(self, images: Images) -> Planes:
        images = as_images(images).view()
        if not len(images):  # spares every function this case
            return self.planes(np.zeros((1, *images.shape[1:]), np.uint8))[:0]
        images.flags.writeable = False  # other views are reading them
        function = host_function(self.name)
        planes = np.asarray(function(images, **checked_options(self.name, function, self.options)))
        require(
            planes.dtype == np.bool_ and planes.ndim == 4 and len(planes) == len(images),
            f"view {self.name!r} gave {planes.dtype} of shape {planes.shape} for {len(images)} images; "
            "it must give Booleans shaped (images, planes, height, width)",
        )
        return planes


View = StreamingView | HostView
