"""Decodes what `save_tmu.py` takes from a TMU classifier. It was written against TMU 0.8.3."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clausewright import Composite, Geometry, make_view
from clausewright.arrays import Bits, describe_shape
from clausewright.errors import naming, require
from clausewright.views import View

from .assembly import assemble
from .checks import Arrays, as_bits, as_integers
from .inputs import Layout, choose_input, folded
from .save_tmu import VERSION, tmu_arrays


def from_tmu(
    machine: Any,
    *,
    examples: ArrayLike | None = None,
    view: View | str | None = None,
    image_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
) -> Composite:
    """A model with the unclipped class sums of a live `TMClassifier` or `TMCoalescedClassifier`.

    With no `view` it takes the machine's Boolean inputs as they are. Its sums are checked on any `examples` of those.
    """
    with naming("the machine"):
        arrays = tmu_arrays(machine, examples)
    return decode_tmu(arrays, view=view, image_shape=image_shape, class_names=class_names)


def tmu_script() -> str:
    """The text of `save_tmu.py`, for an environment that has TMU and not Clausewright."""
    return files(__package__).joinpath("save_tmu.py").read_text("utf-8")


def decode_tmu(
    arrays: Arrays,
    *,
    view: View | str | None = None,
    image_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
) -> Composite:
    version = as_integers("save_tmu_version", arrays["save_tmu_version"], ())
    require(version == VERSION, f"version {version} of save_tmu.py wrote it, and this is {VERSION}; use the newer one")
    weights = as_integers("weights", arrays["weights"], ("classes", "clauses"))
    shared, layout = bool(as_bits("coalesced", arrays["coalesced"], ())), _layout(arrays)
    sparse = "included" in arrays
    require(
        not (sparse and layout.sliding),
        'TMU\'s platform "CPU_sparse" never slides its window, whatever patch_dim says; train on "CPU" or "CUDA"',
    )
    chosen = choose_input(layout, view, image_shape)
    literals = layout.sliding.literals if layout.sliding else 2 * layout.size
    banks = (_listed if sparse else _sliced)(arrays, 1 if shared else len(weights), weights.shape[1], literals)
    model = assemble("tmu", chosen, banks, weights, shared=shared, class_names=class_names)
    return _checked(model, layout, arrays) if "examples" in arrays else model


def _layout(arrays: Arrays) -> Layout:
    dim = first, second, planes = tuple(as_integers("dim", arrays["dim"], (3,)).tolist())
    patch = tuple(as_integers("patch_dim", arrays["patch_dim"], (2,)).tolist())
    require(min(dim) >= 1, f"dim is {describe_shape(dim)}; each size must be 1 or more")
    if patch == (first, second):
        return Layout(prod(dim), None if second == planes == 1 else (first, second, planes))
    # TMU's x runs along the axis that is contiguous in memory, yet takes its length and its patch's from the first.
    # So it sees each input reshaped to (second, first), which changes nothing in a single row or column.
    if 1 in (first, second):
        return Layout(prod(dim), (first, second, planes), Geometry(first, second, planes, patch[0], patch[1]))
    return Layout(prod(dim), (first, second, planes), Geometry(second, first, planes, patch[1], patch[0]))


def _sliced(arrays: Arrays, banks: int, clauses: int, literals: int) -> Iterator[Bits]:
    """Automata are bit-sliced, 32 to a word, and a state's top bit includes its literal."""
    axes = banks, clauses, -(-literals // 32), "state bits"
    for states in as_integers("states", arrays["states"], axes, np.uint32):
        top = np.ascontiguousarray(states[:, :, -1], "<u4").view(np.uint8)
        yield np.unpackbits(top, axis=1, count=literals, bitorder="little").view(np.bool_)


def _listed(arrays: Arrays, banks: int, clauses: int, literals: int) -> Iterator[Bits]:
    """A sparse clause is a list of (literal, state), of which so many are in use."""
    lists = as_integers("included", arrays["included"], (banks, clauses, literals, 2), np.uint32)
    lengths = as_integers("included_length", arrays["included_length"], (banks, clauses), np.uint32)
    for entries, length in zip(lists, lengths, strict=True):
        clause, place = np.nonzero(np.arange(literals) < length[:, None])
        included = entries[clause, place, 0]
        require(max(length.max(), included.max(initial=0) + 1.0) <= literals, "its lists of literals are damaged")
        masks = np.zeros((clauses, literals), np.bool_)
        masks[clause, included] = True
        yield masks


def _checked(model: Composite, layout: Layout, arrays: Arrays) -> Composite:
    """Holds the clauses against TMU's own sums, whose range is what `combine` needs to give them a say."""
    theirs = as_integers("example_sums", arrays["example_sums"], ("examples", model.classes))
    examples = arrays["examples"]
    require(examples.size == len(theirs) * layout.size, f"examples have shape {examples.shape}, unlike the machine's")
    rows = as_bits("examples", examples.reshape(len(theirs), -1), (len(theirs), layout.size))
    [specialist] = model.specialists
    geometry = specialist.clauses.geometry
    bits = np.pad(rows, ((0, 0), (0, geometry.view_bits - layout.size)))
    shape, view = folded(geometry.shape), make_view("reshaped-bits", shape=geometry.shape)
    on_bits = Composite(shape, model.class_names, (replace(specialist, view=view),))
    wrong = (on_bits.class_sums(bits.reshape(-1, *shape)) != theirs).any(1).sum()
    require(
        not wrong,
        f"the imported class sums differ from TMU's on {wrong:,} of {len(theirs):,} examples; "
        "the file is damaged, or its TMU does not work as 0.8.3 does",
    )
    return replace(model, specialists=(replace(specialist, sum_range=int(np.ptp(theirs.astype(np.int64)))),))
