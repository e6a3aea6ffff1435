"""Files and folders, alike on disk and inside an archive."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from ..errors import naming, require

_DIGITS = re.compile("[0-9]+")
_STRAYS = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "lost+found", "$recycle.bin", "@eadir"}
# Beside a model that was saved in its data's folder. A plot would be taken for a picture.
_OWN_OUTPUT = re.compile(r".+\.((curves|sizes|coverage)\.(png|csv)|checkpoints)")
MAX_DEPTH = 64


def composed(name: str) -> str:
    """One spelling for each name: macOS writes é as e and an accent, and Linux allows bytes that are no text."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorted, with 2 before 10."""
    return sorted(names, key=lambda name: (_DIGITS.sub(lambda digits: digits[0].zfill(20), name), name))


def is_stray(name: str) -> bool:
    """Whether an operating system or a tool left it."""
    return name.startswith((".", "~$")) or name.lower() in _STRAYS or bool(_OWN_OUTPUT.fullmatch(name))


@dataclass(frozen=True, slots=True)
class File:
    path: str
    """For messages: from the top of the data set, with forward slashes."""
    open: Callable[[], IO[bytes]]
    size: Callable[[], int]
    position: int = 0
    """In its archive. A compressed tar is quick to read only in this order."""

    @staticmethod
    def on_disk(location: str | Path, path: str) -> "File":
        return File(path, partial(_open, location), partial(os.path.getsize, location))

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return suffix_of(self.path)

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def _open(location: str | Path) -> IO[bytes]:
    return open(location, "rb")  # noqa: PTH123 (making a Path takes as long as reading a small file)


class Folder:
    """Its files and folders are in natural order, without strays. On disk, they are listed when first wanted."""

    def __init__(self, name: str, parent: "Folder | None" = None, location: Path | None = None) -> None:
        self.name, self.parent, self.location = name, parent, location
        self.prefix: str = f"{parent.prefix}{name}/" if parent else ""
        require(self.prefix.count("/") <= MAX_DEPTH, f"its folders are nested more than {MAX_DEPTH} deep")
        self.entries: dict[str, File | Folder] = {}

    @cached_property
    def _listing(self) -> dict[str, "File | Folder"]:
        if self.location:
            with naming(self.prefix or self.name):
                self._scan(self.location)
        return {name: self.entries[name] for name in natural_order(self.entries)}

    def _scan(self, location: Path) -> None:
        for entry in sorted(os.scandir(location), key=lambda entry: entry.name):
            if is_stray(name := composed(entry.name)):
                continue
            require(name not in self.entries, f"two names in it both spell {name!r}; rename one")
            if entry.is_dir():
                if not (entry.is_symlink() and self._is_within(Path(entry).resolve())):
                    self.entries[name] = Folder(name, self, Path(entry))
            elif entry.is_file() or not Path(entry).exists():  # a broken link is named when it is read
                self.entries[name] = File.on_disk(entry.path, self.prefix + name)

    def _is_within(self, target: Path) -> bool:
        """Whether a link to `target` would lead round in a circle."""
        inside = self.location is not None and self.location.resolve().is_relative_to(target)
        return inside or (self.parent is not None and self.parent._is_within(target))

    @cached_property
    def files(self) -> dict[str, File]:
        return {name: entry for name, entry in self._listing.items() if isinstance(entry, File)}

    @cached_property
    def folders(self) -> list["Folder"]:
        return [entry for entry in self._listing.values() if isinstance(entry, Folder)]

    def walk(self) -> Iterator[File]:
        """Every file, at any depth."""
        for entry in self._listing.values():
            if isinstance(entry, File):
                yield entry
            else:
                yield from entry.walk()

    def locate(self, path: str) -> File | None:
        """The file at a relative `path`. No path leads out of an archive."""
        if self.location:
            return File.on_disk(self.location / path, path) if (self.location / path).is_file() else None
        entry: File | Folder | None = self
        for part in composed(path).split("/"):
            if not isinstance(entry, Folder):
                return None
            entry = {".": entry, "..": entry.parent}.get(part) or entry.entries.get(part)
        return entry if isinstance(entry, File) else None
