"""The envelope of models and checkpoints: safetensors arrays under a versioned, checksummed JSON header."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .atomic import PathLike, atomic_file
from .errors import ClausewrightError, naming, require

Header = TypeVar("Header")
Arrays = Mapping[str, NDArray[Any]]

_METADATA_KEY = "clausewright"


class _Label(msgspec.Struct):
    """All that every later version is sure to keep."""

    format: str
    version: int


class _Envelope(_Label):
    crc32: int = 0
    header: msgspec.Raw = msgspec.Raw(b"null")


@dataclass(frozen=True)
class FileFormat(Generic[Header]):
    name: str
    version: int
    header_type: type[Header]

    def write(self, path: PathLike, header: Header, arrays: Arrays) -> None:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        text = msgspec.json.encode(header, order="deterministic")
        envelope = _Envelope(self.name, self.version, _checksum(text, contiguous), msgspec.Raw(text))
        with atomic_file(path) as temporary:
            temporary.touch()
            mode = temporary.stat().st_mode
            try:
                save_file(contiguous, temporary, {_METADATA_KEY: msgspec.json.encode(envelope).decode()})
            except SafetensorError as error:
                raise OSError(f"cannot write {temporary.name}: {error}") from error
            temporary.chmod(mode)  # safetensors ignores the umask

    def read_header(self, path: PathLike) -> Header:
        """The header alone, which is quick but unchecked by the checksum."""
        with self._open(path) as (_, envelope):
            return msgspec.json.decode(envelope.header, type=self.header_type)

    @contextmanager
    def read(self, path: PathLike) -> Iterator[tuple[Header, Arrays]]:
        """Yields the file's content. A fault that the body finds in it is reported with the file's name."""
        with self._open(path) as (file, envelope):
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
            require(envelope.crc32 == _checksum(bytes(envelope.header), arrays), "it is damaged (bad checksum)")
            yield msgspec.json.decode(envelope.header, type=self.header_type), arrays

    @contextmanager
    def _open(self, path: PathLike) -> Iterator[tuple[Any, _Envelope]]:
        require(Path(path).is_file(), f"there is no {self.name} file at {path}")
        with naming(f"cannot read the {self.name} {path}"):
            try:
                with safe_open(path, "numpy") as file:
                    metadata = file.metadata() or {}
                    require(_METADATA_KEY in metadata, "Clausewright did not write it")
                    label = msgspec.json.decode(metadata[_METADATA_KEY], type=_Label)
                    require(label.format == self.name, f"it is a {label.format!r} file")
                    require(label.version >= 1, f"it is damaged (there is no format {label.version})")
                    require(
                        label.version <= self.version,
                        f"its format, {label.version}, is newer than {self.version}; upgrade Clausewright",
                    )
                    yield file, msgspec.json.decode(metadata[_METADATA_KEY], type=_Envelope)
            except KeyError as error:
                raise ClausewrightError(f"it lacks the array {error}") from error
            # The last two are for an array of a type that NumPy lacks.
            except (SafetensorError, msgspec.DecodeError, TypeError, AttributeError) as error:
                raise ClausewrightError(f"it is damaged, or another kind of file ({error})") from error


def is_container(path: Path) -> bool:
    """Whether some release wrote this file, and it is still as it was."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            envelope = msgspec.json.decode(metadata[_METADATA_KEY], type=_Envelope)
            if envelope.format != "model":  # a checkpoint is large, and is replaced after every epoch
                return True
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
            return len(metadata) == 1 and envelope.crc32 == _checksum(bytes(envelope.header), arrays)
    except (SafetensorError, OSError, KeyError, ValueError, TypeError, AttributeError, RecursionError):
        return False


def _checksum(header: bytes, arrays: Arrays) -> int:
    crc = zlib.crc32(header)
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype.str} {list(array.shape)}".encode(), crc)
        crc = zlib.crc32(array.data, crc)
    return crc
