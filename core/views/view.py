"""A view turns pixels into bit planes."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ..arrays import Images, Planes, Shape
from ..errors import ClausewrightError, naming, require
from ..images import as_images, check_image_shape
from .declaration import check_declaration, output_shape
from .fitted_views import FITTED_VIEWS
from .fitting import fit_levels
from .host import HOST_VIEWS, check_built_in
from .maps import compare_pixels
from .operations import Compare, Operations, Quantiles, walk
from .options import Option, checked_options
from .plain import Array, compute_views
from .registry import HostFunction, host_function


class _View(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    name: str

    @property
    def is_fitted(self) -> bool:
        return True

    def check_fitted(self) -> None:
        if not self.is_fitted:
            raise self._unfitted()

    def _unfitted(self) -> ClausewrightError:
        return ClausewrightError(f"view {self.name!r} has levels still to fit; use view.fitted(training_images)")


class StreamingView(_View, frozen=True, tag="streaming", dict=True):
    """Integer operations that end in comparisons. A device computes it from raw pixels as they arrive."""

    operations: Operations

    def __post_init__(self) -> None:
        with naming(f"view {self.name!r}"):
            check_declaration(self.operations)

    @cached_property
    def is_fitted(self) -> bool:
        return not any(isinstance(operation, Quantiles) for operation in walk(self.operations))

    def output_shape(self, shape: Shape) -> Shape:
        with naming(f"view {self.name!r}"):
            return output_shape(self.operations, tuple(shape))

    def fitted(self, images: Images) -> "StreamingView":
        """This view, with each `Quantiles` replaced by the `Compare` that suits the training `images`."""
        if self.is_fitted:
            return self
        images = as_images(images)
        require(len(images), f"view {self.name!r} cannot be fitted to no images; give at least one")
        self.output_shape(images.shape[1:])
        return StreamingView(self.name, fit_levels(self.operations, images))

    def check_runs_on(self, shape: Shape) -> None:
        self.check_fitted()
        self.output_shape(shape)

    def planes(self, images: Images) -> Planes:
        images = as_images(images)
        self.check_runs_on(images.shape[1:])
        if isinstance(first := self.operations[0], Compare):  # too little work to repay putting the images last
            return compare_pixels(images, first.levels)
        from .program import program_for  # Numba is slow to import, and a declaration does not need it

        return program_for((self.operations,), images.shape[1:]).planes(images)

    def bits(self, pixels: Array) -> Array:
        """Booleans shaped (planes, height, width, images), from a NumPy or CuPy array of whole numbers from 0 to 255
        that is shaped (channels, height, width, images). It needs no Numba.
        """
        require(pixels.ndim == 4, f"pixels have shape {pixels.shape}; expected (channels, height, width, images)")
        channels, height, width, _ = pixels.shape
        check_image_shape((height, width, channels))
        self.check_runs_on((height, width, channels))
        return next(compute_views([self.operations], pixels))


class ViewTemplate(_View, frozen=True, tag="template"):
    """A built-in streaming view whose operations depend on the images. `fitted` gives the view itself."""

    options: dict[str, Option] = {}

    def __post_init__(self) -> None:
        require(self.name in FITTED_VIEWS, f"view {self.name!r} is no template; use one of {', '.join(FITTED_VIEWS)}")

    def __hash__(self) -> int:
        return hash((self.name, frozenset(self.options.items())))

    @property
    def is_fitted(self) -> bool:
        return False

    def declared_for(self, shape: Shape) -> StreamingView:
        declare = FITTED_VIEWS[self.name]
        return StreamingView(self.name, declare(shape, **checked_options(self.name, declare, self.options)))

    def output_shape(self, shape: Shape) -> Shape:
        return self.declared_for(shape).output_shape(shape)

    def fitted(self, images: Images) -> StreamingView:
        images = as_images(images)
        return self.declared_for(images.shape[1:]).fitted(images)

    def planes(self, images: Images) -> Planes:
        raise self._unfitted()


class HostView(_View, frozen=True, tag="host", dict=True):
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

    @cached_property
    def _checked(self) -> tuple[HostFunction, dict[str, Any]]:
        """Checking the options takes longer than most views take on one image."""
        function = host_function(self.name)
        return function, checked_options(self.name, function, self.options)

    def fitted(self, images: Images) -> "HostView":
        return self

    def planes(self, images: Images) -> Planes:
        images = as_images(images).view()
        if not len(images):  # spares every function this case
            return self.planes(np.zeros((1, *images.shape[1:]), np.uint8))[:0]
        images.flags.writeable = False  # other views are reading them
        function = host_function(self.name)
        checked_for, options = self._checked
        if checked_for is not function:  # it was registered anew
            options = checked_options(self.name, function, self.options)
        planes = np.asarray(function(images, **options))
        require(
            planes.dtype == np.bool_ and planes.ndim == 4 and len(planes) == len(images),
            f"view {self.name!r} gave {planes.dtype} of shape {planes.shape} for {len(images)} images; "
            "it must give Booleans shaped (images, planes, height, width)",
        )
        return planes


View = StreamingView | ViewTemplate | HostView
