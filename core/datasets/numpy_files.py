"""NumPy's `.npy` and `.npz`. Unlike `np.load`, these readers allocate only for bytes that are there."""

from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, is_zipfile

from numpy.lib import format as npy

from ..errors import ClausewrightError, naming, require
from .labels import as_class_names, listed
from .reading import Array, Role, StoredDataset, StoredSplit, read_rest

_PAIRS: dict[Role, list[tuple[str, str]]] = {
    "test": [("x_test", "y_test"), ("test_images", "test_labels")],
    "train": [("x_train", "y_train"), ("train_images", "train_labels"), ("images", "labels"), ("x", "y")],
}


def read_npy(stream: IO[bytes]) -> Array:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, fortran_order, dtype = read_header(stream)
    except (SyntaxError, TokenError, TypeError) as error:
        raise ClausewrightError("its header is damaged") from error
    require(
        not dtype.hasobject,
        "it holds pickled Python objects, which could run code; save numbers, or strings with .astype(str)",
    )
    return read_rest(stream, shape[::-1], dtype).T if fortran_order else read_rest(stream, shape, dtype)


def open_npz(file: Path) -> StoredDataset:
    archive = _Archive(file)
    splits = {}
    for role in _PAIRS:
        if pair := archive.pair(role):
            images, labels = pair
            for name in pair:
                require(name in archive.members, f"it lacks {name!r}; {images} and {labels} go together")
            splits[role] = StoredSplit(
                f"{images} and {labels}", partial(archive.read, images), partial(archive.read, labels)
            )
    require(
        splits,
        f"it holds {listed(list(archive.members)) or 'no arrays'}; name the arrays "
        "x_train, y_train, x_test and y_test, or images and labels, or x and y",
    )
    if "class_names" not in archive.members:
        return StoredDataset(splits)
    names = archive.read("class_names")
    with naming("class_names"):
        return StoredDataset(splits, as_class_names(names))


def read_npz_images(file: Path) -> tuple[str, Array]:
    """The name and content of the test images, else of the other images, else of the only array."""
    archive = _Archive(file)
    pair = archive.pair("test") or archive.pair("train")
    names = [pair[0]] if pair and pair[0] in archive.members else list(archive.members)
    require(len(names) == 1, f"it holds {listed(names) or 'no arrays'}; save one array, or call one 'images'")
    return names[0], archive.read(names[0])


class _Archive:
    """An `.npz` file. Its arrays go by their names in lower case, so that `X_train` is `x_train`."""

    def __init__(self, file: Path) -> None:
        self._file = file
        members = [member for member in _checked_members(file) if member.endswith(".npy")]
        self.members = {member.removesuffix(".npy").lower(): member for member in members}
        require(len(self.members) == len(members), f"two of {listed(members)} differ only in case; rename one")

    def pair(self, role: Role) -> tuple[str, str] | None:
        """The names of the images and the labels for `role`, if either is here."""
        pairs = [pair for pair in _PAIRS[role] if self.members.keys() & pair]
        found = listed([name for pair in pairs for name in pair if name in self.members])
        require(len(pairs) <= 1, f"{found} name the {role} split in more than one way; keep one pair")
        return pairs[0] if pairs else None

    def read(self, name: str) -> Array:
        with naming(name), ZipFile(self._file) as archive, archive.open(self.members[name]) as stream:
            return read_npy(stream)


def _checked_members(file: Path) -> list[str]:
    """A zip file's index has no checksum, and damage to it could hide a whole split."""
    with file.open("rb") as stream:
        require(is_zipfile(stream), "it is cut short, or np.savez did not write it")
        archive = ZipFile(stream)
        for entry in archive.infolist():
            # A damaged length makes the entries that follow into this one's comment.
            require(
                entry.compress_type in (ZIP_STORED, ZIP_DEFLATED) and not entry.comment,
                "it is damaged, or np.savez did not write it",
            )
            archive.open(entry).close()  # compares the index with the member's own header
        return archive.namelist()
