"""Array formats: NumPy's `.npy` and `.npz`, MNIST's IDX, and CIFAR's binary and pickled batches.

No header is trusted. Unlike `np.load`, these readers allocate memory only for bytes that are there.
"""

import math
import pickletools
import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from ..arrays import Bytes
from ..errors import ClausewrightError, naming, require
from ..parallel import batches
from .archives import (
    CHUNK,
    File,
    Folder,
    check_decompressed,
    decompressed_name,
    is_compressed,
    open_archive,
    open_decompressed,
)
from .labels import ClassNames, as_class_names, as_labels, listed
from .sources import Array, Role, StoredArray, StoredDataset, StoredSplit, add_split, role_of

_BATCH_BYTES = 16 << 20

_Header = tuple[tuple[int, ...], np.dtype[Any], bool]
"""An array's shape and type, and whether it is in Fortran's order."""


def _stored_array(file: File, name: str, read_header: Callable[[IO[bytes]], _Header]) -> StoredArray:
    """The array that follows a header in `file`. Memory grows with what is there, not with what the header claims."""
    with naming(name), open_decompressed(file) as stream:
        (shape, dtype, fortran_order), start = read_header(stream), stream.tell()
        require(min(shape, default=0) >= 0 and dtype.itemsize and not dtype.shape, "its header is damaged")
        size = math.prod(shape) * dtype.itemsize
        require(size or not shape[0], f"its shape is {shape}, which holds nothing")
        promise = f"its header promises {size:,} bytes for shape {shape}"

        def check_size(found: int) -> None:
            require(found >= size, f"{promise}, but only {found:,} follow; it is cut short or damaged")
            require(found == size, f"{promise}, but more follow; it is damaged")

        if is_compressed(file):
            check_decompressed(size, file.size())
        else:
            check_size(file.size() - start)

    def parts(step: int) -> Iterator[Array]:
        with naming(name), open_decompressed(file) as stream:
            stream.read(start)
            for done in range(0, max(size, 1), max(step, 1)):
                content, wanted = bytearray(), min(step, size - done)
                while len(content) < wanted and (chunk := stream.read(min(CHUNK, wanted - len(content)))):
                    content += chunk
                if len(content) < wanted or done + wanted == size:
                    check_size(done + len(content) + len(stream.read(1)))
                yield np.frombuffer(content, dtype)

    def read() -> Array:
        [values] = parts(size)
        with naming(name):
            return values.reshape(shape, order="F" if fortran_order else "C")

    def batches() -> Iterator[Array]:
        if fortran_order or not size:
            return iter([read()])
        item = size // shape[0]
        return (values.reshape(-1, *shape[1:]) for values in parts(item * -(-_BATCH_BYTES // item)))

    return StoredArray(shape, dtype, read, batches)


# NumPy

_Pair = tuple[str, str]
_USUAL: dict[Role, list[_Pair]] = {
    "test": [("x_test", "y_test"), ("test_images", "test_labels")],
    "train": [("x_train", "y_train"), ("train_images", "train_labels"), ("images", "labels"), ("x", "y")],
    "validation": [],
}
"""Either name of such a pair is taken to need the other."""

_WORDS = [(x, y) for x in ("x", "images", "data", "features", "frames") for y in ("y", "labels", "target", "targets")]
_AFFIXES: dict[Role, tuple[str, ...]] = {
    "train": ("{}_train", "train_{}", "{}"),
    "validation": ("{}_val", "val_{}", "{}_valid", "valid_{}", "{}_validation", "validation_{}"),
    "test": ("{}_test", "test_{}"),
}
_OTHER = {
    role: [(form.format(x), form.format(y)) for form in forms for x, y in _WORDS] for role, forms in _AFFIXES.items()
}


NEEDS_LABELS = "it needs its labels beside it; name the two images.npy and labels.npy, or x_train.npy and y_train.npy"


def npy_array(file: File, name: str) -> StoredArray:
    return _stored_array(file, name, _npy_header)


def _npy_header(stream: IO[bytes]) -> _Header:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, fortran_order, dtype = read_header(stream)
    except (SyntaxError, TokenError, TypeError, IndexError) as error:
        raise ClausewrightError("its header is damaged") from error
    require(
        not dtype.hasobject,
        "it holds pickled Python objects, which could run code; save numbers, or strings with .astype(str)",
    )
    return shape, dtype, fortran_order


def holds_npy(folder: Folder) -> bool:
    names = {name.lower()[:-4] for name, file in folder.files.items() if file.suffix == ".npy"}
    return any(names.issuperset(pair) for pairs in _OTHER.values() for pair in pairs)


def open_npy(folder: Folder, only: str | None = None) -> StoredDataset:
    """With `only`, a file's name, just the split that has that file."""
    found = NpyFolder(folder).dataset()
    if only is None:
        return found
    splits = {role: split for role, split in found.splits.items() if only.lower()[:-4] in split.name.split()}
    require(splits, NEEDS_LABELS)
    return replace(found, splits=splits)


class NpyFolder:
    """A folder's `.npy` files. They go by their names in lower case, so that `X_train` is `x_train`."""

    def __init__(self, folder: Folder) -> None:
        files = [file for file in folder.files.values() if file.suffix == ".npy"]
        self.members = {file.name[:-4].lower(): file for file in files}
        names = listed([file.name for file in files])
        require(len(self.members) == len(files), f"two of {names} differ only in case; rename one")

    def read(self, name: str) -> Array:
        return npy_array(self.members[name], name).read()

    def dataset(self) -> StoredDataset:
        splits = {}
        for role in _USUAL:
            if pair := self._pair(role):
                images, labels = pair
                for name in pair:
                    require(name in self.members, f"it lacks {name!r}; {images} and {labels} go together")
                splits[role] = StoredSplit(
                    f"{images} and {labels}", partial(self._content, images), partial(self.read, labels)
                )
        require(
            splits,
            f"it holds {listed(list(self.members)) or 'no arrays'}; name the arrays "
            "x_train, y_train, x_test and y_test, or images and labels, or x and y",
        )
        return StoredDataset(splits, self._names("class_names"))

    def unlabelled(self) -> tuple[str, StoredArray]:
        """The name and content of the test images, else of the other images, else of the only array."""
        pair = self._pair("test") or self._pair("train")
        names = [pair[0]] if pair and pair[0] in self.members else list(self.members)
        require(len(names) == 1, f"it holds {listed(names) or 'no arrays'}; save one array, or call one 'images'")
        return names[0], self._content(names[0])

    def _pair(self, role: Role) -> _Pair | None:
        """The names of the images and the labels for `role`."""
        begun = [pair for pair in _USUAL[role] if self.members.keys() & pair]
        whole = [pair for pair in _OTHER[role] if self.members.keys() >= set(pair)]
        pairs = begun if any(pair in whole for pair in begun) else whole or begun
        found = listed([name for pair in pairs for name in pair if name in self.members])
        require(len(pairs) <= 1, f"{found} name the {role} split in more than one way; keep one pair")
        return pairs[0] if pairs else None

    def _content(self, name: str) -> StoredArray:
        array = npy_array(self.members[name], name)
        return replace(array, column_names=self._names("feature_names") or ()) if len(array.shape) == 2 else array

    def _names(self, name: str) -> ClassNames | None:
        if name not in self.members:
            return None
        names = self.read(name)
        with naming(name):
            return as_class_names(names)


class NpzFile(NpyFolder):
    """The arrays of an `.npz` file on disk."""

    def __init__(self, file: Path) -> None:
        closing = ExitStack()
        weakref.finalize(self, closing.close)
        super().__init__(open_archive(File.on_disk(file, file.name), closing))


# IDX, as MNIST comes


_IDX_NAME = re.compile(r"(?P<set>.*)(?P<content>images|labels)[-._]idx\d[-._]ubyte")
_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def idx_set(file: File) -> str | None:
    """What the names of an images file and of its labels file start with; None if `file` is neither."""
    return match["set"] if (match := _IDX_NAME.fullmatch(decompressed_name(file))) else None


def holds_idx(folder: Folder) -> bool:
    return any("ubyte" in name.lower() and idx_set(file) is not None for name, file in folder.files.items())


def open_idx(folder: Folder, only: str | None = None) -> StoredDataset:
    sets: dict[str, dict[str, File]] = {}
    for file in sorted(folder.files.values(), key=is_compressed):  # an unpacked copy wins, being faster
        if (match := _IDX_NAME.fullmatch(decompressed_name(file))) and only in (None, match["set"]):
            sets.setdefault(match["set"], {}).setdefault(match["content"], file)
    splits: dict[Role, StoredSplit] = {}
    for name, files in sets.items():
        present = listed([file.name for file in files.values()])
        for content in ("images", "labels"):
            require(content in files, f"{present} has no {content} file beside it")
        split = StoredSplit(present, partial(idx_array, files["images"]), partial(_idx_labels, files["labels"]))
        add_split(splits, role_of(name) or "train", split)
    return StoredDataset(splits)


def idx_array(file: File) -> StoredArray:
    return _stored_array(file, file.name, _idx_header)


def _idx_labels(file: File) -> Array:
    return idx_array(file).read()


def _idx_header(stream: IO[bytes]) -> _Header:
    magic = stream.read(4)
    require(
        len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _IDX_DTYPES,
        f"it starts with {magic!r}, which is not an IDX header; if it is gzipped, end its name in .gz",
    )
    sizes = stream.read(4 * magic[3])
    require(len(sizes) == 4 * magic[3], "it is cut short inside its header")
    return tuple(np.frombuffer(sizes, ">u4").tolist()), np.dtype(_IDX_DTYPES[magic[2]]), False


# Pickles, as CIFAR's Python layout has
#
# This reads plain data only: what a pickle names is never imported, and what it would call is only written down.
# A restricted `pickle.Unpickler` would run no code either, but seven bytes can make it allocate gigabytes for its memo.

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = ("INT", "LONG", "STRING", "UNICODE", "BYTES", "BYTEARRAY", "FLOAT", "GLOBAL")
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "STACK_GLOBAL": 2, "REDUCE": 2, "BUILD": 1, "APPEND": 1, "SETITEM": 2}
_TAKES_TO_MARK = ("TUPLE", "LIST", "DICT", "APPENDS", "SETITEMS")
_MAX_STEPS, _LONGEST_NAME = 1 << 21, 1024


@dataclass(repr=False, eq=False)
class _Call:
    """An object that unpickling would have made."""

    arguments: Any
    state: Any = None


def _read_pickle(content: bytes) -> Any:
    """Lists, tuples, numbers, text, bytes, `_Call`s, and dictionaries with keys of text."""
    try:
        return _interpret(content)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ClausewrightError("it is damaged, or is no pickle of plain data") from error


def _as_text(value: Any) -> str:
    require(isinstance(value, str | bytes) and len(value) <= _LONGEST_NAME, "it has a name that is not a short text")
    return value.decode() if isinstance(value, bytes) else value


def _interpret(content: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    encode = cache(str.encode)  # or each mention of one long text would make another copy
    for step, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        require(step < _MAX_STEPS, "it holds too many objects to be a batch of CIFAR")
        name = opcode.name
        start = marks.pop() if name in _TAKES_TO_MARK else len(stack) - _TAKES.get(name, 0)
        taken, stack[start:] = stack[start:], []
        if name in ("LIST", "EMPTY_LIST", "DICT", "EMPTY_DICT"):
            stack.append([] if name.endswith("LIST") else {})
        if name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name.startswith(("TUPLE", "STACK_GLOBAL")):
            stack.append(tuple(taken))
        elif any(word in name for word in _LITERALS):
            stack.append(argument)
        elif name.endswith(("LIST", "APPEND", "APPENDS")):
            stack[-1].extend(taken)
        elif name.endswith(("DICT", "SETITEM", "SETITEMS")):
            stack[-1].update(zip(map(_as_text, taken[::2]), taken[1::2], strict=True))
        elif name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "REDUCE":
            match taken[1]:
                case (str(text), "latin1"):  # how bytes are written, up to protocol 2
                    stack.append(encode(text, "latin-1"))
                case arguments:
                    stack.append(_Call(arguments))
        elif name == "BUILD":
            stack[-1].state = taken[0]
        else:
            require(name in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"), f"it holds more than plain data ({name})")
    return stack.pop()


# CIFAR-10 and CIFAR-100. An image is a red, a green and a blue plane


_SIDE, _CHANNELS, _PIXELS = 32, 3, 3072
_IN_CACHE = 128  # images, while their channels are interleaved

_Batch = tuple[Array, Bytes]
"""Labels, and a row of pixels for each."""


class _Layout(NamedTuple):
    train: list[str]
    test: str
    names_file: str
    classes: int

    @property
    def is_binary(self) -> bool:
        return self.test.endswith(".bin")


_LAYOUTS = (
    _Layout([f"data_batch_{number}.bin" for number in range(1, 6)], "test_batch.bin", "batches.meta.txt", 10),
    _Layout([f"data_batch_{number}" for number in range(1, 6)], "test_batch", "batches.meta", 10),
    _Layout(["train.bin"], "test.bin", "fine_label_names.txt", 100),
    _Layout(["train"], "test", "meta", 100),
)


def _layout(folder: Folder) -> _Layout | None:
    for layout in _LAYOUTS:
        # CIFAR-100's files have such common names that it is known by its list of classes.
        if folder.files.keys() & {*layout.train, layout.test} and (
            layout.classes == 10 or layout.names_file in folder.files or "cifar" in folder.name.lower()
        ):
            return layout
    return None


def holds_cifar(folder: Folder) -> bool:
    return _layout(folder) is not None


def open_cifar(folder: Folder) -> StoredDataset:
    layout = _layout(folder)
    assert layout
    files: dict[Role, list[str]] = {"train": layout.train, "test": [layout.test]}
    splits = {}
    for role, names in files.items():
        if folder.files.keys() & names:
            read = cache(partial(_read_batches, folder, names, layout))
            splits[role] = StoredSplit(f"{role} split", partial(_cifar_images, read), partial(_cifar_labels, read))
    file = folder.files.get(layout.names_file)
    return StoredDataset(splits, _class_names(file, layout) if file else tuple(map(str, range(layout.classes))))


def _class_names(file: File, layout: _Layout) -> ClassNames:
    with naming(file.name):
        if layout.is_binary:
            names = tuple(filter(None, map(str.strip, file.read().decode("utf-8-sig").splitlines())))
        else:
            names = tuple(map(_as_text, _entry(_read_pickle(file.read()), list, "label_names", "fine_label_names")))
        require(
            1 <= len(names) <= layout.classes,
            f"it has {len(names)} lines of text; list only the {layout.classes} class names, one a line",
        )
        return names


def _read_batches(folder: Folder, names: list[str], layout: _Layout) -> list[_Batch]:
    found = []
    for name in names:
        with naming(name):
            require(name in folder.files, "there is no such file")
            content = folder.files[name].read()
            found.append(_binary_batch(content, layout) if layout.is_binary else _python_batch(content))
    return found


def _binary_batch(content: bytes, layout: _Layout) -> _Batch:
    size = _PIXELS + (1 if layout.classes == 10 else 2)  # CIFAR-100 has a coarse label before the fine one
    require(
        content and len(content) % size == 0,
        f"its {len(content):,} bytes are not one or more {size:,}-byte records; it is cut short or damaged",
    )
    records = np.frombuffer(content, np.uint8).reshape(-1, size)
    return records[:, -_PIXELS - 1], records[:, -_PIXELS:]


def _python_batch(content: bytes) -> _Batch:
    batch = _read_pickle(content)
    labels, data = _entry(batch, list, "labels", "fine_labels"), _entry(batch, _Call, "data")
    require(all(isinstance(label, int) for label in labels), "its labels are not a list of whole numbers")
    match data:  # as NumPy pickles an array: up to protocol 4, and from protocol 5
        case _Call(state=(_, shape, _Call(("u1", *_)), False, pixels)) | _Call(
            (pixels, _Call(("u1", *_)), shape, "C")
        ) if shape == (len(labels), _PIXELS):
            if isinstance(pixels, str):  # as Python 2's bytes are read
                pixels = pixels.encode("latin-1")
            if isinstance(pixels, bytes | bytearray) and len(pixels) == len(labels) * _PIXELS:
                return as_labels(labels), np.frombuffer(pixels, np.uint8).reshape(shape)
    raise ClausewrightError(f"its data is not {len(labels):,} rows of {_PIXELS:,} bytes, one for each label")


def _entry(batch: Any, kind: type, *keys: str) -> Any:
    found = [batch[key] for key in keys if isinstance(batch, dict) and isinstance(batch.get(key), kind)]
    require(found, f"it has no {keys[0]!r} as CIFAR's files have; it is damaged, or is another pickle")
    return found[0]


def _cifar_labels(read: Callable[[], list[_Batch]]) -> Array:
    return np.concatenate([labels for labels, _ in read()])


def _cifar_images(read: Any) -> StoredArray:
    found = read()
    read.cache_clear()
    images, done = np.empty((sum(len(rows) for _, rows in found), _SIDE, _SIDE, _CHANNELS), np.uint8), 0
    while found:  # each file's bytes are freed as the images fill
        planes = found.pop(0)[1].reshape(-1, _CHANNELS, _SIDE, _SIDE)
        for part in batches(len(planes), _IN_CACHE):
            for channel in range(_CHANNELS):  # several times faster than one transposed copy
                images[done:][part, :, :, channel] = planes[part, channel]
        done += len(planes)
    return StoredArray.of(images, is_rgb=True)
