"""Plain include masks and weights."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike

from clausewright import ClausewrightError, Composite, Geometry
from clausewright.arrays import describe_shape
from clausewright.errors import naming, require
from clausewright.images import check_image_shape
from clausewright.views import View

from .assembly import assemble
from .checks import as_bits, as_integers
from .inputs import Layout, as_shape, as_view, choose_input


def from_masks(
    include: ArrayLike,
    weights: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    window: int | Sequence[int] | None = None,
    view: View | str | None = None,
    image_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
) -> Composite:
    """A model of `weights`, (classes, clauses), and `include`, in the order of literals that `Geometry` describes.

    `include` is (clauses, literals) if the classes share the clauses, and else (classes, clauses, literals).
    With no `window` the machine is flat. With no `view` it takes its Boolean inputs as they are.
    """
    with naming("include"):
        shared = np.ndim(include) < 3
    masks = as_bits("include", include, ("classes",) * (not shared) + ("clauses", "literals"))
    *banks, clauses, literals = masks.shape
    votes = as_integers("weights", weights, (*(banks or ["classes"]), clauses))
    biases = () if bias is None else tuple(as_integers("bias", bias, (len(votes),), np.int64).tolist())
    require(literals % 2 == 0, f"include has {literals:,} literals; give the features and then as many negations")
    layout = Layout(literals // 2)
    if window is not None:
        sliding = _geometry(window, view, image_shape)
        require(
            sliding.literals == literals,
            f"include has {literals:,} literals, but a window of {sliding.window_height}×{sliding.window_width} on "
            f"{describe_shape(sliding.shape)} bits has {sliding.literals:,}; check the window, view and image shape",
        )
        layout = Layout(sliding.view_bits, sliding.shape, sliding)
    with naming("with no window the masks are flat") if window is None else nullcontext():
        chosen = choose_input(layout, view, image_shape)
    banked = masks.reshape(-1, clauses, literals)
    return assemble("masks", chosen, banked, votes, shared=shared, class_names=class_names, bias=biases)


def _geometry(window: int | Sequence[int], view: View | str | None, image_shape: Sequence[int] | None) -> Geometry:
    if image_shape is None:
        raise ClausewrightError("masks do not say what their window slides over; give the image shape too")
    sides = as_integers("the window", np.ravel(window), ("sides",)).tolist()
    require(len(sides) <= 2, f"the window is {describe_shape(sides)}; give one side, or a height and a width")
    shape = as_shape(image_shape)
    if view is not None:
        check_image_shape(shape)
        shape = as_view(view).output_shape(shape)
    return Geometry(*shape, sides[0], sides[-1])
