"""The paper's vote in integers, and the editing of a team of finished specialists."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

from .arrays import Shape, describe_shape
from .composite import Composite
from .errors import require
from .provenance import Provenance
from .specialist import Specialist

_LEAST_MULTIPLIER = 64  # so rounding moves a specialist's say by under 1%


def multipliers(sum_ranges: Sequence[int]) -> list[int]:
    """Small integers in proportion to 1/α. A specialist whose sums never vary gets the least say."""
    widest = max(*sum_ranges, 1)
    rounded = [round(_LEAST_MULTIPLIER * widest / (alpha or widest)) for alpha in sum_ranges]
    divisor = math.gcd(*rounded)
    return [multiplier // divisor for multiplier in rounded]


def team(image_shape: Shape, class_names: tuple[str, ...], specialists: Sequence[Specialist]) -> Composite:
    """A composite in which each specialist's class sums count in inverse proportion to their range."""
    require(specialists, "no specialist is left; a composite needs at least one")
    for specialist in specialists:
        require(
            specialist.sum_range is not None,
            f"specialist {specialist.name!r} has no sum_range, which sets its say in the vote; "
            "give it the range of its class sums on training images",
        )
    scales = multipliers([specialist.sum_range or 0 for specialist in specialists])
    scaled = (replace(specialist, multiplier=scale) for specialist, scale in zip(specialists, scales, strict=True))
    return Composite(image_shape, class_names, tuple(scaled))


def combine(*models: Composite, without: Collection[str] = ()) -> Composite:
    """The specialists of all `models`, but for those named in `without`. Nothing is retrained, and no margin is kept.

    A name that is taken gets a number: a second "edges" becomes "edges-2".
    """
    require(models, "there is no model to combine; give at least one")
    first, named = models[0], dict[str, Specialist]()
    for model in models:
        require(
            model.image_shape == first.image_shape,
            f"one model takes {describe_shape(first.image_shape)} images and another "
            f"{describe_shape(model.image_shape)}; train both on one size",
        )
        require(
            model.class_names == first.class_names,
            "the models differ in their class names or the order of them; train both on the same classes",
        )
        require(
            model.preparation.without_provenance() == first.preparation.without_provenance(),
            "the models prepare their input differently; train both with the same resizing, channel order and camera"
            + ", and on the same pictures" * (model.preparation.pixel_range != first.preparation.pixel_range),
        )
        require(not any(model.bias), "a model with biases was fitted as a whole, and cannot be taken apart")
        for specialist in model.specialists:
            name, copies = specialist.name, 1
            while name in named:
                copies += 1
                name = f"{specialist.name}-{copies}"
            named[name] = replace(specialist, name=name)
    unwanted = {without} if isinstance(without, str) else set(without)
    for name in sorted(unwanted):
        require(name in named, f"there is no specialist called {name!r}; use one of {', '.join(named)}")
    joined = team(first.image_shape, first.class_names, [s for name, s in named.items() if name not in unwanted])
    joined = replace(joined, preparation=first.preparation)
    if any(model.provenance for model in models):
        records = (model.provenance or Provenance(first.preparation, is_complete=False) for model in models)
        return replace(joined, provenance=reduce(Provenance.joined, records))
    unseen_by_all = all(model.held_out_from == first.held_out_from for model in models)
    return replace(joined, held_out_from=first.held_out_from if unseen_by_all else None)
