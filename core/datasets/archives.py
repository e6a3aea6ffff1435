"""Files and folders, alike on disk and inside zip and tar archives. Nothing is written to disk.

A limit on decompression stops a small file from filling the memory.
"""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import re
import struct
import tarfile
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, NoReturn

from ..errors import ClausewrightError, naming, require

_DIGITS = re.compile("[0-9]+")
_JUNK = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "lost+found", "$recycle.bin", "@eadir"}
# Beside a model that was saved in its data's folder. A plot would be taken for a picture.
_OWN_OUTPUT = re.compile(r".+\.((curves|sizes|coverage)\.(png|csv)|checkpoints)")
_MAX_DEPTH = 64

_PICTURE_SUFFIXES = frozenset(
    ".png .apng .jpg .jpeg .jpe .jfif .bmp .dib .gif .tif .tiff .webp .avif .heic .heif .hif "  # noqa: SIM905
    ".jp2 .j2k .pbm .pgm .ppm .pnm .ras".split()
)
FRAME_SUFFIXES = frozenset(
    (".raw", ".bin", ".rgb565", ".565", ".rgb", ".bgr", ".yuv", ".yuyv", ".uyvy", ".grey", ".gray")
)
_UNREADABLE_SUFFIXES = frozenset((".jxl", ".svg", ".psd", ".dng", ".cr2", ".nef", ".arw", ".dcm"))
IMAGE_SUFFIXES = _PICTURE_SUFFIXES | FRAME_SUFFIXES | _UNREADABLE_SUFFIXES
"""A file with one of these is meant as an image, so it is never passed over."""


def normalise_name(name: str) -> str:
    """One spelling for each name: macOS writes é as e and an accent, and Linux allows bytes that are no text."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorted, with 2 before 10."""
    return sorted(names, key=lambda name: (_DIGITS.sub(lambda digits: digits[0].zfill(20), name), name))


def _is_junk(name: str) -> bool:
    """Whether an operating system or a tool left it."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK or bool(_OWN_OUTPUT.fullmatch(name))


@dataclass(frozen=True, slots=True)
class File:
    """A file on disk or in an archive."""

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

    @property
    def is_image(self) -> bool:
        return self.suffix in IMAGE_SUFFIXES

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def _open(location: str | Path) -> IO[bytes]:
    return open(location, "rb")  # noqa: PTH123 (making a Path takes as long as reading a small file)


class Folder:
    """A folder on disk or in an archive. It lists its entries on first use, in natural order and without junk."""

    def __init__(self, name: str, parent: "Folder | None" = None, location: Path | None = None) -> None:
        self.name, self.parent, self.location = name, parent, location
        self.prefix: str = f"{parent.prefix}{name}/" if parent else ""
        require(self.prefix.count("/") <= _MAX_DEPTH, f"its folders are nested more than {_MAX_DEPTH} deep")
        self.entries: dict[str, File | Folder] = {}

    @cached_property
    def _listing(self) -> dict[str, "File | Folder"]:
        if self.location:
            with naming(self.prefix or self.name):
                self._scan(self.location)
        return {name: self.entries[name] for name in natural_order(self.entries)}

    def _scan(self, location: Path) -> None:
        for entry in sorted(os.scandir(location), key=lambda entry: entry.name):
            if _is_junk(name := normalise_name(entry.name)):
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
        for part in normalise_name(path).split("/"):
            if not isinstance(entry, Folder):
                return None
            entry = {".": entry, "..": entry.parent}.get(part) or entry.entries.get(part)
        return entry if isinstance(entry, File) else None


# Compressed streams


_MAX_UNPACKED = 16 << 30
_ALWAYS_ALLOWED, _MAX_RATIO = 384 << 20, 200
CHUNK = 1 << 20

_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    **dict.fromkeys((".gz", ".tgz"), gzip.open),
    **dict.fromkeys((".bz2", ".tbz2"), bz2.open),
    **dict.fromkeys((".xz", ".txz"), lzma.open),
}


def is_compressed(file: File) -> bool:
    return file.suffix in _OPENERS


def decompressed_name(file: File) -> str:
    """In lower case, and without its `.gz`."""
    return file.name.lower().removesuffix(file.suffix if is_compressed(file) else "")


def check_decompressed(size: int, packed: int) -> None:
    limit = min(_MAX_UNPACKED, _ALWAYS_ALLOWED + _MAX_RATIO * packed)
    require(
        size <= limit,
        f"it unpacks to {size:,} bytes or more, and the limit for {packed:,} packed bytes is {limit:,}; "
        "if it is sound, unpack it first",
    )


@contextmanager
def open_decompressed(file: File) -> Iterator[IO[bytes]]:
    """What `file` holds, unpacked if its name ends in `.gz`, `.bz2` or `.xz`."""
    with file.open() as packed:
        if not is_compressed(file):
            yield packed
            return
        with _OPENERS[file.suffix](packed) as stream, io.BufferedReader(_LimitedStream(stream, packed)) as limited:
            yield limited


class _LimitedStream(io.RawIOBase):
    """Stops as soon as `stream` has grown too much from the part of `packed` that it has read."""

    def __init__(self, stream: IO[bytes], packed: IO[bytes]) -> None:
        self._stream, self._packed, self._position = stream, packed, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        try:
            chunk = self._stream.read(min(len(buffer), CHUNK))
        except lzma.LZMAError as error:
            raise ClausewrightError(f"it is damaged ({error})") from error
        self._position += len(chunk)
        check_decompressed(self._position, self._packed.tell())
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(CHUNK), b""))

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        require(whence == io.SEEK_SET, "it is compressed twice; unpack it first")
        if position < self._position:
            self._position = self._stream.seek(0)
        while self._position < position and self.read(min(position - self._position, CHUNK)):
            pass
        return self._position


# Zip and tar archives


_TAR = re.compile(r".*\.(tar|tar\.(gz|bz2|xz)|tgz|tbz2|txz)", re.IGNORECASE | re.DOTALL)
_UTF8_FLAG, _INDEX_ENTRY = 0x800, b"PK\1\2"
_KEPT_BYTES = 256 << 20  # of a compressed tar's files, so that most need no second pass

_Member = tuple[str, Any, int, int]
"""Its path, a function that opens it, its size, and its position."""


def is_archive(file: File) -> bool:
    return file.suffix in (".zip", ".npz") or bool(_TAR.fullmatch(file.name))


def open_archive(file: File, closing: ExitStack) -> Folder:
    """Its files can be read until `closing` ends."""
    top = Folder(file.name)
    try:
        for member in (_tar_members if _TAR.fullmatch(file.name) else _zip_members)(file, closing):
            _add(top, *member)
    except (tarfile.TarError, struct.error, OverflowError, IndexError) as error:
        raise ClausewrightError(f"it is cut short or damaged ({error})") from error
    return top


def _add(folder: Folder, path: str, opener: Any, size: int, position: int) -> None:
    parts = [part for part in normalise_name(path).replace("\\", "/").split("/") if part not in ("", ".")]
    require(parts and ".." not in parts, f"the name {path!r} leads out of the archive; pack it again from the top")
    if any(map(_is_junk, parts)):
        return
    for part in parts[:-1]:
        inner = folder.entries.get(part) or folder.entries.setdefault(part, Folder(part, folder))
        if not isinstance(inner, Folder):
            raise ClausewrightError(f"{inner.path} is both a file and a folder in it")
        folder = inner
    require(parts[-1] not in folder.entries, f"it holds {path!r} twice; pack it again")
    folder.entries[parts[-1]] = File(folder.prefix + parts[-1], opener, lambda: size, position)


def _zip_members(file: File, closing: ExitStack) -> Iterator[_Member]:
    stream = closing.enter_context(file.open())
    require(zipfile.is_zipfile(stream), "it is cut short, or is no zip or .npz file")
    archive = closing.enter_context(zipfile.ZipFile(stream))
    check_decompressed(sum(entry.file_size for entry in archive.infolist()), file.size())
    for entry in archive.infolist():
        # The index has no checksum, and damage could hide a file: a wrong length makes later entries a comment.
        require(_INDEX_ENTRY not in entry.comment + entry.extra, "its index is damaged")
        require(not entry.flag_bits & 1, "it needs a password; unpack it first")
        require(
            entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED),
            "it is damaged, or is compressed by another method than deflate; unpack it first",
        )
        archive.open(entry).close()  # compares the index with the member's own header
        name = entry.filename
        if not entry.flag_bits & _UTF8_FLAG and not name.isascii():  # macOS writes UTF-8 and does not say so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if not name.endswith(("/", "\\")):
            yield name, partial(archive.open, entry), entry.file_size, entry.header_offset


class _StrictTarInfo(tarfile.TarInfo):
    """Left to itself, `tarfile` takes a damaged or missing header for the end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            require(type(error).__name__ == "EOFHeaderError", f"it is cut short or damaged ({error})")
            raise


def _tar_members(file: File, closing: ExitStack) -> Iterator[_Member]:
    stream, packed_size = closing.enter_context(open_decompressed(file)), file.size()
    archive = closing.enter_context(tarfile.TarFile(fileobj=stream, tarinfo=_StrictTarInfo, encoding="utf-8"))
    room, links = _KEPT_BYTES if is_compressed(file) else 0, []
    found: dict[str, tuple[Any, int, int]] = {}
    for entry in archive:
        require(entry.size >= 0 and not entry.issparse(), f"{entry.name!r} is damaged or sparse; unpack it first")
        check_decompressed(entry.offset_data + entry.size, packed_size)
        if entry.islnk() or entry.issym():
            links.append(entry)
        elif entry.isfile():
            opener: Any = partial(archive.extractfile, entry)
            if entry.size <= room:
                opener, room = partial(io.BytesIO, stream.read(entry.size)), room - entry.size
            found[posixpath.normpath(entry.name)] = opener, entry.size, entry.offset
    while chunk := stream.read(CHUNK):  # to the checksum at the end
        require(chunk.count(0) == len(chunk), "more follows its end; it is damaged")
    yield from ((name, *member) for name, member in found.items())
    for link in links:
        target = posixpath.join(posixpath.dirname(link.name) if link.issym() else "", link.linkname)
        yield link.name, *found.get(posixpath.normpath(target), (_refuse_link, 0, 0))


def _refuse_link() -> NoReturn:
    raise ClausewrightError("it is a link to something that is not in the archive; pack it with tar --dereference")


def in_memory(file: File) -> File:
    """An archive inside another is read once, since jumping about in a compressed one is slow."""
    with naming(file.path):
        content = file.read()
    return File(file.path, lambda: io.BytesIO(content), file.size)
