"""Imports machines that were trained elsewhere: TMU's (as of TMU 0.8.3), plain include masks, and exported masks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from importlib.resources import files
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from clausewright import Clauses, ClausewrightError, Composite, Geometry, Preparation, Readings, Specialist, make_view
from clausewright.arrays import Bits, Integers, Shape, check_image_shape, describe_shape
from clausewright.datasets.arrays import NpzFile
from clausewright.datasets.labels import as_class_names, listed
from clausewright.errors import naming, require
from clausewright.files import Arrays, PathLike
from clausewright.limits import MAX_CHANNELS, MAX_FEATURES, MAX_IMAGE_SIDE
from clausewright.views import Compare, Fork, Mix, Scale, StreamingView, View

from .save_tmu import VERSION, tmu_arrays

Axes = tuple[int | str, ...]
"""The length of each axis, or a name for one that may have any length but 0."""

_MASKS_VERSION = 1

_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib"}
_PICKLE_STARTS = {bytes([0x80, protocol]) for protocol in range(2, 6)}


def import_file(
    path: PathLike,
    *,
    window: int | Sequence[int] | None = None,
    view: View | str | None = None,
    image_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
) -> Composite:
    """Returns the model in an `.npz` file.

    The file may come from `save_tmu` or `write_masks`, or hold the arrays that `from_masks` takes. The keywords are
    those of `from_masks`.
    """
    file = Path(path)
    with naming(file):
        with file.open("rb") as stream:
            require(
                file.suffix.lower() not in _PICKLE_SUFFIXES and stream.read(2) not in _PICKLE_STARTS,
                "it is a pickle, and loading one could run any code; if it is yours, load it beside TMU "
                "and save it with the script that `clausewright import --tmu-script` prints",
            )
        arrays = _Arrays(file)
        if "save_tmu_version" in arrays:
            require(window is None, "a TMU machine has its own window; give none")
            return _decode_tmu(arrays, view=view, image_shape=image_shape, class_names=class_names)
        if "description" in arrays and "include" not in arrays:
            require(
                all(option is None for option in (window, view, image_shape, class_names)),
                "an export has its own windows, views, image shape and class names; give none",
            )
            return _decode_export(arrays)
        optional = {name: arrays[name].tolist() for name in ("bias", "class_names") if name in arrays}
        return from_masks(
            arrays["include"],
            arrays["weights"],
            bias=optional.get("bias"),
            window=window,
            view=view,
            image_shape=image_shape,
            class_names=optional.get("class_names") if class_names is None else class_names,
        )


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
    """Makes a model from `weights`, shaped (classes, clauses), and `include`, in `Geometry`'s order of literals.

    `include` is (clauses, literals) if the classes share the clauses, and else (classes, clauses, literals).
    With no `window` the machine is flat. With no `view` it takes its Boolean inputs as they are.
    """
    with naming("include"):
        shared = np.ndim(include) < 3
    masks = _as_bits("include", include, ("classes",) * (not shared) + ("clauses", "literals"))
    *banks, clauses, literals = masks.shape
    votes = _as_integers("weights", weights, (*(banks or ["classes"]), clauses))
    biases = () if bias is None else tuple(_as_integers("bias", bias, (len(votes),), np.int64).tolist())
    require(literals % 2 == 0, f"include has {literals:,} literals; give the features and then as many negations")
    layout = _MachineInput(literals // 2)
    if window is not None:
        sliding = _geometry(window, view, image_shape)
        require(
            sliding.literals == literals,
            f"include has {literals:,} literals, but a window of {sliding.window_height}×{sliding.window_width} on "
            f"{describe_shape(sliding.shape)} bits has {sliding.literals:,}; check the window, view and image shape",
        )
        layout = _MachineInput(sliding.view_bits, sliding.shape, sliding)
    with naming("with no window the masks are flat") if window is None else nullcontext():
        chosen = _choose_input(layout, view, image_shape)
    banked = masks.reshape(-1, clauses, literals)
    return _assemble("masks", chosen, banked, votes, shared=shared, class_names=class_names, bias=biases)


def from_tmu(
    machine: Any,
    *,
    examples: ArrayLike | None = None,
    view: View | str | None = None,
    image_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
) -> Composite:
    """Makes a model with the unclipped class sums of a live `TMClassifier` or `TMCoalescedClassifier`.

    With no `view` it takes the machine's Boolean inputs as they are. Its sums are checked on any `examples` of those.
    """
    with naming("the machine"):
        arrays = tmu_arrays(machine, examples)
    return _decode_tmu(arrays, view=view, image_shape=image_shape, class_names=class_names)


def tmu_script() -> str:
    """Returns the text of `save_tmu.py`, for an environment that has TMU but not Clausewright."""
    return files(__package__).joinpath("save_tmu.py").read_text("utf-8")


class _Arrays(dict[str, NDArray[Any]]):
    """Reads each array when it is first asked for, since a file may hold a data set too."""

    def __init__(self, file: Path) -> None:
        self._archive = NpzFile(file)

    def __contains__(self, name: object) -> bool:
        return name in self._archive.members

    def __missing__(self, name: str) -> NDArray[Any]:
        require(
            name in self,
            f"it lacks the array {name!r}, and holds {listed(list(self._archive.members)) or 'none'}; "
            "give a file of save_tmu.py, an exported masks.npz, or the arrays include and weights",
        )
        return self.setdefault(name, self._archive.read(name))


class _MachineInput(NamedTuple):
    """What a machine was trained on."""

    size: int
    """The bits of one input."""
    shape: Shape | None = None
    """Of the owner's arrays, unless those were vectors."""
    sliding: Geometry | None = None
    """How the window moves over those bits, taken in order. None for a flat machine."""


class _Encoding(NamedTuple):
    """The images and the view that give a machine its Boolean inputs."""

    image_shape: Shape
    view: View
    geometry: Geometry
    feed: str | None = None
    """What the model takes, in NumPy, of the Boolean inputs X. None if it takes the pixels of which they are made."""
    preparation: Preparation = Preparation()


def _shaped(name: str, values: ArrayLike, axes: Axes) -> NDArray[Any]:
    with naming(name):
        array = np.asarray(values)
    require(array.dtype.kind in "biuf", f"{name} holds {array.dtype}; give numbers")
    require(
        array.ndim == len(axes)
        and all(
            size > 0 if isinstance(axis, str) else size == axis for size, axis in zip(array.shape, axes, strict=True)
        ),
        f"{name} has shape {array.shape}; give ({', '.join(map(str, axes))})",
    )
    return array


def _as_integers(name: str, values: ArrayLike, axes: Axes, dtype: Any = np.int32) -> Integers:
    return _converted(name, values, axes, dtype, f"whole numbers of at most {np.iinfo(dtype).bits} bits")


def _as_bits(name: str, values: ArrayLike, axes: Axes) -> Bits:
    return _converted(name, values, axes, np.bool_, "only 0 and 1")


def _converted(name: str, values: ArrayLike, axes: Axes, dtype: Any, rule: str) -> NDArray[Any]:
    array = _shaped(name, values, axes)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, copy=False)
    if converted is not array:
        changed = array[converted != array]
        require(not len(changed), f"{name} holds {changed[:1].tolist()}; give {rule}")
    return converted


def _as_shape(sizes: Sequence[int]) -> Shape:
    numbers = _as_integers("the image shape", sizes, ("sizes",)).tolist()
    require(
        len(numbers) in (2, 3) and min(numbers) >= 1,
        f"the image shape is {describe_shape(numbers)}; give a height, a width and any channels, each 1 or more",
    )
    return numbers[0], numbers[1], prod(numbers[2:])


def _as_view(view: View | str) -> View:
    made = make_view(view) if isinstance(view, str) else view
    require(
        made.is_fitted,
        f"view {made.name!r} is fitted to training images; in Python, give view.fitted(images) of the same images",
    )
    return made


def _choose_input(layout: _MachineInput, view: View | str | None, image_shape: Sequence[int] | None) -> _Encoding:
    shape = None if image_shape is None else _as_shape(image_shape)
    return _as_they_are(layout, shape) if view is None else _through(_as_view(view), layout, shape)


def _as_they_are(layout: _MachineInput, shape: Shape | None) -> _Encoding:
    not_zero, sliding = make_view("threshold", level=1), layout.sliding
    shape = shape or (sliding.shape if sliding else layout.shape)
    if shape is None and layout.size <= MAX_FEATURES:
        readings = Readings("int16", ((1,),) * layout.size)
        return _Encoding(
            readings.image_shape, not_zero, _flat(readings.image_shape), "X", Preparation(capture=readings)
        )
    shape = shape or (1, layout.size, 1)
    require(
        prod(shape) == layout.size,
        f"an image of {describe_shape(shape)} has {prod(shape):,} values, but the machine takes {layout.size:,} bits; "
        "give the shape of its Boolean inputs, or name the view that made them",
    )
    if sliding and sliding.shape == shape and MAX_CHANNELS < sliding.planes <= 8 * MAX_CHANNELS:
        channels = -(-sliding.planes // 8)
        packing = f"np.packbits({_reshaping(shape)}, axis=3)"
        return _Encoding((*shape[:2], channels), _unpacking(sliding.planes, channels), sliding, packing)
    image = _folded(shape)
    view = make_view("reshaped-bits", shape=sliding.shape) if sliding and sliding.shape != image else not_zero
    return _Encoding(image, view, sliding or _flat(image), _reshaping(image))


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


def _through(view: View, layout: _MachineInput, shape: Shape | None) -> _Encoding:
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
    return _Encoding(shape, view, sliding or _flat(made))


def _only_image_shape(view: View, layout: _MachineInput) -> Shape:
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


def _folded(shape: Shape) -> Shape:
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


def _assemble(
    name: str,
    chosen: _Encoding,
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


def _geometry(window: int | Sequence[int], view: View | str | None, image_shape: Sequence[int] | None) -> Geometry:
    if image_shape is None:
        raise ClausewrightError("masks do not say what their window slides over; give the image shape too")
    sides = _as_integers("the window", np.ravel(window), ("sides",)).tolist()
    require(len(sides) <= 2, f"the window is {describe_shape(sides)}; give one side, or a height and a width")
    shape = _as_shape(image_shape)
    if view is not None:
        check_image_shape(shape)
        shape = _as_view(view).output_shape(shape)
    return Geometry(*shape, sides[0], sides[-1])


def _decode_tmu(
    arrays: Arrays,
    *,
    view: View | str | None = None,
    image_shape: Sequence[int] | None = None,
    class_names: Sequence[str] | None = None,
) -> Composite:
    version = _as_integers("save_tmu_version", arrays["save_tmu_version"], ())
    require(version == VERSION, f"version {version} of save_tmu.py wrote it, and this is {VERSION}; use the newer one")
    weights = _as_integers("weights", arrays["weights"], ("classes", "clauses"))
    shared, layout = bool(_as_bits("coalesced", arrays["coalesced"], ())), _layout(arrays)
    sparse = "included" in arrays
    require(
        not (sparse and layout.sliding),
        'TMU\'s platform "CPU_sparse" never slides its window, whatever patch_dim says; train on "CPU" or "CUDA"',
    )
    chosen = _choose_input(layout, view, image_shape)
    literals = layout.sliding.literals if layout.sliding else 2 * layout.size
    banks = (_listed if sparse else _sliced)(arrays, 1 if shared else len(weights), weights.shape[1], literals)
    model = _assemble("tmu", chosen, banks, weights, shared=shared, class_names=class_names)
    return _checked(model, layout, arrays) if "examples" in arrays else model


def _layout(arrays: Arrays) -> _MachineInput:
    dim = first, second, planes = tuple(_as_integers("dim", arrays["dim"], (3,)).tolist())
    patch = tuple(_as_integers("patch_dim", arrays["patch_dim"], (2,)).tolist())
    require(min(dim) >= 1, f"dim is {describe_shape(dim)}; each size must be 1 or more")
    if patch == (first, second):
        return _MachineInput(prod(dim), None if second == planes == 1 else (first, second, planes))
    # TMU's x runs along the axis that is contiguous in memory, yet takes its length and its patch's from the first.
    # So it sees each input reshaped to (second, first), which changes nothing in a single row or column.
    if 1 in (first, second):
        return _MachineInput(prod(dim), (first, second, planes), Geometry(first, second, planes, patch[0], patch[1]))
    return _MachineInput(prod(dim), (first, second, planes), Geometry(second, first, planes, patch[1], patch[0]))


def _sliced(arrays: Arrays, banks: int, clauses: int, literals: int) -> Iterator[Bits]:
    """Automata are bit-sliced, 32 to a word, and a state's top bit includes its literal."""
    axes = banks, clauses, -(-literals // 32), "state bits"
    for states in _as_integers("states", arrays["states"], axes, np.uint32):
        top = np.ascontiguousarray(states[:, :, -1], "<u4").view(np.uint8)
        yield np.unpackbits(top, axis=1, count=literals, bitorder="little").view(np.bool_)


def _listed(arrays: Arrays, banks: int, clauses: int, literals: int) -> Iterator[Bits]:
    """A sparse clause is a list of (literal, state), of which so many are in use."""
    lists = _as_integers("included", arrays["included"], (banks, clauses, literals, 2), np.uint32)
    lengths = _as_integers("included_length", arrays["included_length"], (banks, clauses), np.uint32)
    for entries, length in zip(lists, lengths, strict=True):
        clause, place = np.nonzero(np.arange(literals) < length[:, None])
        included = entries[clause, place, 0]
        require(max(length.max(), included.max(initial=0) + 1.0) <= literals, "its lists of literals are damaged")
        masks = np.zeros((clauses, literals), np.bool_)
        masks[clause, included] = True
        yield masks


def _checked(model: Composite, layout: _MachineInput, arrays: Arrays) -> Composite:
    """Checks the clauses against TMU's own sums, and records the range of those, which `combine` needs."""
    theirs = _as_integers("example_sums", arrays["example_sums"], ("examples", model.classes))
    examples = arrays["examples"]
    require(examples.size == len(theirs) * layout.size, f"examples have shape {examples.shape}, unlike the machine's")
    rows = _as_bits("examples", examples.reshape(len(theirs), -1), (len(theirs), layout.size))
    [specialist] = model.specialists
    geometry = specialist.clauses.geometry
    bits = np.pad(rows, ((0, 0), (0, geometry.view_bits - layout.size)))
    shape, view = _folded(geometry.shape), make_view("reshaped-bits", shape=geometry.shape)
    on_bits = Composite(shape, model.class_names, (replace(specialist, view=view),))
    wrong = (on_bits.class_sums(bits.reshape(-1, *shape)) != theirs).any(1).sum()
    require(
        not wrong,
        f"the imported class sums differ from TMU's on {wrong:,} of {len(theirs):,} examples; "
        "the file is damaged, or its TMU does not work as 0.8.3 does",
    )
    return replace(model, specialists=(replace(specialist, sum_range=int(np.ptp(theirs.astype(np.int64)))),))


class _Versioned(msgspec.Struct):
    version: int


class _Specialist(msgspec.Struct):
    name: str
    view: View
    geometry: Geometry
    shared_weights: bool


class _Description(msgspec.Struct):
    image_shape: Shape
    class_names: tuple[str, ...]
    specialists: list[_Specialist]
    margin: int = 0
    preparation: Preparation = Preparation()


def _decode_export(arrays: Arrays) -> Composite:
    """Reads back the `masks.npz` of `write_masks`."""
    text = str(arrays["description"])
    with naming("description"):
        version = msgspec.json.decode(text, type=_Versioned).version
        require(
            version <= _MASKS_VERSION,
            f"it has version {version}, and this Clausewright reads {_MASKS_VERSION}; upgrade it",
        )
        described = msgspec.json.decode(text, type=_Description)
    classes = len(described.class_names)
    multipliers = _as_integers("multipliers", arrays["multipliers"], (len(described.specialists),)).tolist()
    specialists = tuple(
        _specialist(specialist, arrays, index, classes, multipliers[index])
        for index, specialist in enumerate(described.specialists)
    )
    bias = tuple(_as_integers("bias", arrays["bias"], (classes,), np.int64).tolist())
    return Composite(
        described.image_shape, described.class_names, specialists, bias, described.margin, described.preparation
    )


def _specialist(described: _Specialist, arrays: Arrays, index: int, classes: int, multiplier: int) -> Specialist:
    include, weights, owners = (f"{table}_{index}" for table in ("include", "weights", "owners"))
    masks = _as_bits(include, arrays[include], ("clauses", described.geometry.literals))
    shared = described.shared_weights
    return Specialist(
        described.name,
        described.view,
        Clauses.from_include(described.geometry, masks),
        _as_integers(weights, arrays[weights], (len(masks), classes) if shared else (len(masks),)),
        None if shared else _as_integers(owners, arrays[owners], (len(masks),)),
        multiplier,
    )
