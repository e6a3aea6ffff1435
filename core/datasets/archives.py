"""A zip or tar file as a `Folder`. Nothing is written to disk."""

import io
import posixpath
import re
import struct
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NoReturn

from ..errors import ClausewrightError, naming, require
from .files import File, Folder, composed, is_stray
from .unpacking import CHUNK, check_unpacked, is_packed, open_unpacked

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
    parts = [part for part in composed(path).replace("\\", "/").split("/") if part not in ("", ".")]
    require(parts and ".." not in parts, f"the name {path!r} leads out of the archive; pack it again from the top")
    if any(map(is_stray, parts)):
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
    check_unpacked(sum(entry.file_size for entry in archive.infolist()), file.size())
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


class _Whole(tarfile.TarInfo):
    """Left to itself, `tarfile` takes a damaged or missing header for the end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            require(type(error).__name__ == "EOFHeaderError", f"it is cut short or damaged ({error})")
            raise


def _tar_members(file: File, closing: ExitStack) -> Iterator[_Member]:
    stream, packed_size = closing.enter_context(open_unpacked(file)), file.size()
    archive = closing.enter_context(tarfile.TarFile(fileobj=stream, tarinfo=_Whole, encoding="utf-8"))
    room, links = _KEPT_BYTES if is_packed(file) else 0, []
    found: dict[str, tuple[Any, int, int]] = {}
    for entry in archive:
        require(entry.size >= 0 and not entry.issparse(), f"{entry.name!r} is damaged or sparse; unpack it first")
        check_unpacked(entry.offset_data + entry.size, packed_size)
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
