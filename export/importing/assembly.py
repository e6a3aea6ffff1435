"""Makes a model of one machine's include masks and weights."""

from collections.abc import Iterable, Sequence

import numpy as np

from clausewright import Clauses, Composite, Specialist
from clausewright.arrays import Bits, Integers
from clausewright.datasets.labels import as_class_names
from clausewright.errors import require

from .inputs import Input


def assemble(
    name: str,
    chosen: Input,
    banks: Iterable[Bits],
    weights: Integers,
    *,
    shared: bool,
    class_names: Sequence[str] | None,
    bias: tuple[int, ...] = (),
) -> Composite:
    """`weights` are (classes, clauses). `banks` are (clauses, literals): one if `shared`, and else one a class."""
    classes, count = weights.shape
    names = as_class_names(range(classes) if class_names is None else class_names)
    require(len(names) == classes, f"there are {len(names)} class names for {classes} classes; give one for each")
    geometry = chosen.geometry
    clauses = Clauses.concatenate([Clauses.from_include(geometry, _padded(bank, geometry.features)) for bank in banks])
    require(clauses.live.any(), "no clause can ever fire; give a machine that has been trained")
    owners = None if shared else np.repeat(np.arange(classes, dtype=np.int32), count)
    votes, settings = weights.T.copy() if shared else weights.flatten(), {"feed": chosen.feed} if chosen.feed else {}
    specialist = Specialist(name, chosen.view, clauses, votes, owners, settings=settings)
    return Composite(chosen.image_shape, names, (specialist,), bias, preparation=chosen.preparation)


def _padded(bank: Bits, features: int) -> Bits:
    """A vector need not fill its image's last row. No clause looks at the rest."""
    halves = bank.reshape(len(bank), 2, -1)
    return np.pad(halves, ((0, 0), (0, 0), (0, features - halves.shape[2]))).reshape(len(bank), -1)
